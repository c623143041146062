"""A client that executes, answers, interrupts and retries, in a session that it shares."""

from harness import new_id

from .follower import Follower

MOST_OPEN = 3
# The ledger is a host file, so it shows a second run even if no event does.
MARK = "with open('/shared/ledger', 'a') as ledger: ledger.write('{id}\\n')\n"
BODIES = ["6 * 7", "for n in range(200): print(n)", "print('got', input())", "import time; time.sleep(0.3)"]


class Actor(Follower):
    def __init__(self, cluster, session, random, forgets_ids):
        """With `forgets_ids` it retries under a new id, which is the fault that the checker must catch."""
        super().__init__(cluster, session, random)
        self.forgets_ids = forgets_ids

    def _execute(self):
        id, code = self._unconfirmed
        # Now and then it acts as if the reply had been lost.
        if self._submit() and self.submitting and self.random.random() < 0.3:
            self._unconfirmed = (new_id() if self.forgets_ids else id, code)

    def _act(self):
        if self._needs_reviving and self._ask("restart") == "ok":
            self._needs_reviving = False
        if self._prompts:
            prompt, value = min(self._prompts), new_id()
            if self._ask("answer", prompt=prompt, value=value) == "ok":
                self.record["answers"].append((prompt, value))
        if self.submitting and self._unconfirmed is None and len(self.open_executions) < MOST_OPEN:
            id = new_id()
            self._unconfirmed = (id, MARK.format(id=id) + self.random.choice(BODIES))
        if self._unconfirmed is not None:
            self._execute()
        if self.submitting and self.open_executions and self.random.random() < 0.05:
            self._ask("interrupt", execution=self.random.choice(self.open_executions))
        self._listen(0.05)
