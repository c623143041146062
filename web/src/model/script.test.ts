import { expect, it } from "vitest";
import { newCell } from "./notebook";
import { writeScript } from "./script";

it.each([
  ["%time x = f()", "x = f()"],
  ["x = %time f()", "x = f()"],
  ["%%time\nf()", "# %%time\nf()"],
  ["%%bash\nls", "# %%bash\n# ls"],
  ["if x:\n    !ls \\\n -l", "if x:\n    pass  # !ls \\\n#  -l"],
  ["names = !ls\nlen?", "# names = !ls\n# len?"],
  ["x = (5\n% 3)\ns = '''\n%time\n'''\nx != 1", "x = (5\n% 3)\ns = '''\n%time\n'''\nx != 1"],
  ["s = '(' # (\n%pwd", "s = '(' # (\n# %pwd"],
])("writes %j as plain Python", (source, expected) => {
  expect(writeScript([newCell("code", source)]).text).toBe(`# %%\n${expected}\n`);
});
