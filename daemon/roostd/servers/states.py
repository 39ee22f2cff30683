"""A server's life, as one table of transitions. No I/O."""

from enum import Enum, auto

from roost_protocol.records import ServerState


class State(Enum):
    IDLE = auto()
    CONNECTING = auto()
    # It has missed its deadline to start, and may still join.
    LATE = auto()
    CONNECTED = auto()
    # It runs, but has answered nothing since a call timed out.
    STUCK = auto()
    # It failed for a reason that may pass, and is tried again while a session wants it.
    BACKING_OFF = auto()
    # It failed or died, and only a call or a new session starts it again.
    FAILED = auto()
    # It has been stopped for good.
    RETIRED = auto()


class Trigger(Enum):
    START = auto()
    MISS_DEADLINE = auto()
    ANSWER = auto()
    FAIL = auto()
    FAIL_FOR_NOW = auto()
    STOP = auto()
    RETIRE = auto()


_ALWAYS = {Trigger.STOP: State.IDLE, Trigger.RETIRE: State.RETIRED}
_AT_REST = _ALWAYS | {Trigger.START: State.CONNECTING}
_IN_A_RUN = _ALWAYS | {Trigger.FAIL: State.FAILED, Trigger.FAIL_FOR_NOW: State.BACKING_OFF}
_STARTING = _IN_A_RUN | {Trigger.MISS_DEADLINE: State.LATE, Trigger.ANSWER: State.CONNECTED}

TRANSITIONS: dict[State, dict[Trigger, State]] = {
    State.IDLE: _AT_REST,
    State.CONNECTING: _STARTING,
    State.LATE: _STARTING,
    State.CONNECTED: _IN_A_RUN | {Trigger.MISS_DEADLINE: State.STUCK},
    State.STUCK: _IN_A_RUN | {Trigger.ANSWER: State.CONNECTED},
    State.BACKING_OFF: _AT_REST,
    State.FAILED: _AT_REST,
    State.RETIRED: dict.fromkeys(_ALWAYS, State.RETIRED),
}

# The five states that clients see.
PUBLIC: dict[State, ServerState] = {
    State.IDLE: "idle",
    State.CONNECTING: "connecting",
    State.LATE: "failed",
    State.CONNECTED: "connected",
    State.STUCK: "failed",
    State.BACKING_OFF: "failed",
    State.FAILED: "failed",
    State.RETIRED: "idle",
}


def allows(state: State, trigger: Trigger) -> bool:
    return trigger in TRANSITIONS[state]


def after(state: State, trigger: Trigger) -> State:
    if not allows(state, trigger):
        raise RuntimeError(f"a server that is {state.name} cannot {trigger.name}")
    return TRANSITIONS[state][trigger]
