"""A pytest plugin: tests marked `lengthy` run only with --lengthy, as `make test-versions` gives it."""


def pytest_addoption(parser):
    parser.addoption("--lengthy", action="store_true", help="also run the tests that CI has no time for")


def pytest_configure(config):
    config.addinivalue_line("markers", "lengthy: left out unless --lengthy is given")


def pytest_collection_modifyitems(config, items):
    if not config.getoption("--lengthy"):
        config.hook.pytest_deselected(items=[item for item in items if item.get_closest_marker("lengthy")])
        items[:] = [item for item in items if not item.get_closest_marker("lengthy")]
