import pytest
from harness.ports import Visitor, open_port, start_server


@pytest.fixture
def visit(stack):
    """Makes a Visitor of a grant, by default at the last gateway, which is not the one that made it."""
    visitors = []

    def visit(grant, gateway=None):
        visitors.append(Visitor(gateway or stack.gateways[-1], grant["url"]))
        return visitors[-1]

    yield visit
    for visitor in visitors:
        visitor.close()


@pytest.fixture
def grant(stack, session):
    return open_port(stack.http, session.name, start_server(session))


@pytest.fixture
def visitor(visit, grant):
    return visit(grant)
