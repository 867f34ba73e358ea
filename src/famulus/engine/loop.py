"""The loop: ask the model, run its calls, record both, until it answers."""


class TurnRunner:
    pass
