from standin.fixtures import new_card  # noqa: F401
