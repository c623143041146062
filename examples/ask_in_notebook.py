"""An agent's code meets a decision that is not the agent's to make, and waits for a person in the notebook.

Start `kernelgate up` and open the link that it prints, which signs you in. Then run this.
"""

from kernelgate import Client, Prompt

# What a model might have written.
CODE = """
import pandas as pd

readings = pd.Series([11.0, 12.0, None, 13.0, None])
question = f"{readings.isna().sum()} readings are missing. What now?"
choice = ask_user(question, ["drop them", "count as 0"], kind="choice")
cleaned = readings.dropna() if choice == "drop them" else readings.fillna(0)
print("mean:", cleaned.mean())
"""

with Client() as client, client.session() as session:

    def send_to_notebook(prompt: Prompt) -> None:
        print(f"{prompt.question}\nAnswer at {session.notebook_url}", flush=True)

    session.run(CODE, on_output=lambda text: print(text, end=""), on_prompt=send_to_notebook).check()
