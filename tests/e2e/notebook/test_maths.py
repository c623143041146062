from playwright.sync_api import expect

TEXT = r"""By $\eqref{second}$, $x \in \R^n$. Paid $5, see `$price` and \[1\].

$\newcommand{\half}[1]{\frac{#1}{2}}$

\begin{align} a &= \half{b} \\ c &= \text{one two} \mbox{ if so} \label{second} \end{align}

$$\hat x \overline{y} \sqrt[3]{z} \boxed{\vec v} \underbrace{a}_b \tag{A}$$

| chance | name |
|---|---|
| $P(A|B)$ | last |
"""
# The page's own rules that name a class, and that match a part of a formula.
CLASHES = """[...document.styleSheets].filter((sheet) => !sheet.href?.includes("katex"))
    .flatMap((sheet) => [...sheet.cssRules].map((rule) => rule.selectorText ?? ""))
    .filter((selector) => selector.includes(".") && document.querySelector(`.katex :is(${selector})`))"""


def test_formulas_share_macros_and_labels_and_leave_prose_alone(tab):
    for text in (TEXT, r"$\half{7}$"):
        tab.write(text)
        tab.press("Escape", "m", "Shift+Enter")
    formulas = tab.page.locator(".katex-html")
    expect(formulas.first).to_have_text("(2)")
    expect(tab.cells.nth(1).locator(".mfrac")).to_be_visible()
    expect(tab.cells.first.locator("p").first).to_contain_text("Paid $5, see $price and [1].")
    expect(tab.cells.first.locator("td").last).to_have_text("last")
    expect(tab.cells.first.locator("td annotation")).to_have_text("P(A|B)")
    expect(tab.page.locator(".katex-error, .katex [style*=danger]")).to_have_count(0)
    assert tab.page.evaluate(CLASHES) == []
