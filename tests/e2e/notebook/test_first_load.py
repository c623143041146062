from harness.browser import LOADED_BYTES


def test_all_that_is_fetched_up_to_a_first_result_is_under_400_kb(tab):
    tab.expect_result("6 * 7", "42")
    tab.page.evaluate("document.fonts.ready.then(() => {})")
    # The script alone has more than the lower bound, so a count that misses it fails.
    assert 100_000 < tab.page.evaluate(LOADED_BYTES) < 400_000
