import pytest
from harness import offer_packages
from harness.jupyter import Channels


@pytest.fixture(scope="module")
def stack(start_module_stack):
    """With nothing preloaded, the cases here also cover libraries that a session imports for itself."""
    return start_module_stack({"launcher.preload": [], **offer_packages("ipywidgets")})


@pytest.fixture
def kernel(stack):
    id = stack.http.post("/api/kernels").raise_for_status().json()["id"]
    yield id
    stack.http.delete(f"/api/kernels/{id}")


@pytest.fixture
def channels(stack, kernel):
    with Channels(stack, kernel) as channels:
        yield channels
