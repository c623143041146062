"""The soak must be able to fail."""

from soak import holdings


def test_each_kind_of_growth_is_seen(start_stack):
    stack = start_stack({"launcher.preload": [], "launcher.spares": 0})
    before = holdings.measure(stack)
    assert holdings.grown([before], [before]) == []
    assert all(before[name] > 0 for name in holdings.NOISE)

    for _ in range(10):
        stack.connect().create().value("open('kept', 'wb').write(bytes(200_000))")
    assert {"gateway fds", "worker fds", "processes", "disk MB", "files"} <= set(
        holdings.grown([before], [holdings.measure(stack)])
    )

    before = holdings.measure(stack)
    for i in range(10):
        stack.redis.db.set(f"left-{i}", bytes(1_000_000), ex=86400)
    assert {"lasting Redis keys", "Redis MB"} <= set(holdings.grown([before], [holdings.measure(stack)]))
