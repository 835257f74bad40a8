"""Names that stand for no room, such as `Zoom` or `Off-site`. Any number of classes can be there at once."""

import re

from timetabler_bridge.resolver import normalised

LINK = re.compile(r"(?:https?://|www\.|(?:[\w-]{1,63}\.){1,4}(?:com|us|si|org|net|edu)/)\S+")
NOWHERE = re.compile(
    r"\b(?:on ?line|virtual(?:ly)?|remote(?:ly)?|distance|internet|web(?:inar| based)?|e ?learning"
    r"|(?:a?synchronous|async)|live ?stream(?:ed|ing)?|video ?(?:call|conference|meeting)"
    r"|zoom|(?:ms)?teams|web ?ex|skype|google ?meet|hangouts?|jitsi|big ?blue ?button|go ?to ?meeting"
    r"|(?:blackboard|bb) collaborate|adobe connect|panopto|moodle"
    r"|off ?(?:site|campus)|field ?(?:trip|work)|external (?:venue|location)|at home"
    r"|en ligne|à distance|distanciel|en línea|virtuell)\b"
)
# Words that may stand beside those. Any other, such as Lab, Suite or a number, is the mark of a real room.
BESIDE = re.compile(
    r"\b(?:microsoft|ms|cisco|google|meet|for business|ultra|via|on|in|and|or|only|fully|live|recorded|see"
    r"|meetings?|class(?:es)?|lectures?|seminars?|tutorials?|sessions?|events?|courses?|exams?|workshops?"
    r"|activity|visit|call|conference|video|link|join|learning|teaching|delivery|instruction|education"
    r"|campus|location|venue|platform|tb[acd]|to follow|besprechung|réunion|reunión|de|vergadering|möte"
    r"|(?:id )?(?:\d ?){8,}\d)\b"
)
# A Zoom Room or a Teams Room is a real one, with a camera. A virtual room is not.
ROOM_IN_NAME_ONLY = re.compile(r"\b(virtual|online) (?:meeting |class ?)?room\b")


def is_virtual(name: str) -> bool:
    """Say whether the whole of a name tells of a meeting with no room. `Online Learning Lab` does not."""
    words = ROOM_IN_NAME_ONLY.sub(r"\1", _words(name))
    return may_be_virtual(name) and not BESIDE.sub("", NOWHERE.sub("", words)).strip()


def may_be_virtual(name: str) -> bool:
    return bool(NOWHERE.search(_words(name)))


def _words(name: str) -> str:
    unlinked = LINK.sub(lambda link: " map " if "map" in link[0] else " online ", normalised(name))
    return re.sub(r"[\W_]+", " ", unlinked)
