"""What the release produced. The README says how it was recorded."""

import json
from pathlib import Path

FOLDER = Path(__file__).with_name("recorded")
HASHES, INVENTORY, REPLIES = (
    json.loads((FOLDER / f"{name}.json").read_bytes()) for name in ("hashes", "inventory", "replies")
)
