from standin.fixtures import card_time, new_card  # noqa: F401
