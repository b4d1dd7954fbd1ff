"""The soak's readers, which check what they get, and its writers."""

import itertools
import random
from collections import Counter
from collections.abc import Sequence

from soak_layers import SCENES, Tile
from soak_readings import READINGS, Reading
from soak_slots import ADMIN_TOKEN, PATIENCE, READER_TOKEN, Site, Slot


class Client:
    """One connection, with its own seeded choices and its own counts."""

    def __init__(self, site: Site, slots: Sequence[Slot], token: str, seed: float) -> None:
        self.url, self.slots, self.session = site.url, slots, site.session(token)
        self.chance = random.Random(seed)
        self.done = Counter[str]()
        self.faults: list[str] = []


class Reader(Client):
    """It reads with a key that lacks one layer."""

    def __init__(self, site: Site, slots: Sequence[Slot], seed: float) -> None:
        super().__init__(site, slots, READER_TOKEN, seed)
        roles = {slot.role for slot in slots}
        self.readings = [reading for reading in READINGS if set(reading.roles.split()) <= roles]

    def read(self) -> None:
        if self.chance.random() < 0.01:
            self.check_refusals()
        weights = [reading.weight for reading in self.readings]
        self.check(self.chance.choices(self.readings, weights)[0])

    def read_each(self) -> None:
        """Makes every kind of request, which a short run might otherwise miss."""
        self.check_refusals()
        for reading in self.readings:
            self.check(reading)

    def check_refusals(self) -> None:
        for name, token, status in [("hidden", READER_TOKEN, 404), ("soak-first", "wrong", 401)]:
            path = f"/layers/{name}/{Tile(0, 0, 0).path()}.png"
            headers = {"Authorization": f"Bearer {token}"}
            reply = self.session.get(self.url + path, headers=headers, timeout=PATIENCE)
            if reply.status_code == status:
                self.done["refusals of keys"] += 1
            else:
                self.faults.append(f"{path}: {reply.status_code}, and not {status}")

    def check(self, reading: Reading) -> None:
        """The answer must be right for versions that were current while it was awaited."""
        slots: list[Slot] = []
        for role in reading.roles.split():
            suited = [slot for slot in self.slots if slot.role == role and slot not in slots]
            slots.append(self.chance.choice(suited))
        out = self.chance.choice(reading.outs)
        tile = Tile(out, self.chance.randrange(8 >> out), self.chance.randrange(8 >> out))
        began = [(slot, slot.answered) for slot in slots]
        names = [slot.name(since) for slot, since in began]
        path = reading.address.format(*names, tile=tile.path(), bbox=tile.bbox())
        reply = self.session.get(self.url + path, timeout=PATIENCE)
        possible = list(itertools.product(*(slot.versions(since) for slot, since in began)))
        whole = [versions for versions in possible if None not in versions]
        is_unknown = reply.status_code == 404 or (not reply.ok and "LayerNotDefined" in reply.text)
        is_changing = len(possible) > 1 and any(slot.is_in_place for slot in slots)
        if reply.ok and any(reading.is_right(reply, tile, *versions) for versions in whole):
            self.done[reading.kind] += 1
        elif is_unknown and whole != possible:
            self.done["reads of deleted layers"] += 1
        elif reply.status_code == 422 and is_changing:
            self.done["reads of changing files"] += 1
        else:
            detail = "wrong content" if reply.ok else reply.text
            self.faults.append(f"{path} of {possible}: {reply.status_code} {detail}")


class Writer(Client):
    """No other writer changes its slots."""

    def __init__(self, site: Site, slots: Sequence[Slot], seed: float) -> None:
        super().__init__(site, slots, ADMIN_TOKEN, seed)
        self.ids = itertools.count()
        # Slots start far apart, so that one's pixels are not another's.
        self.latest = [0 if slot.history else 37 * index for index, slot in enumerate(slots)]
        for index, slot in enumerate(slots):
            if not slot.history:
                self.advance(index)

    def write(self) -> None:
        deleted = [index for index, slot in enumerate(self.slots) if slot.history[-1][1] is None]
        index = self.chance.choice(deleted or range(len(self.slots)))
        slot = self.slots[index]
        if not deleted and not slot.keeps_id and self.chance.random() < 0.25:
            self.send(slot, slot.name(-1), None, "deletes")
        else:
            self.advance(index)

    def advance(self, index: int) -> None:
        """Gives a slot a version whose pixels differ from those of its last."""
        slot = self.slots[index]
        self.latest[index] += self.chance.randrange(1, SCENES) if slot.history else 0
        if slot.history and slot.history[-1][1] is not None:
            self.send(slot, slot.name(-1), self.latest[index], "replacements")
        else:
            name = f"soak-{slot.role}" + ("" if slot.keeps_id else str(next(self.ids)))
            self.send(slot, name, self.latest[index], "new layers")

    def delete_all(self) -> None:
        """Deletes what is made of layers before those."""
        for slot in reversed(self.slots):
            if slot.history[-1][1] is not None:
                self.send(slot, slot.name(-1), None, "deletes")

    def send(self, slot: Slot, name: str, version: int | None, kind: str) -> None:
        slot.history.append((name, version))
        slot.change(self.session, name, version)
        slot.answered += 1
        self.done["changes in place" if slot.is_in_place else kind] += 1
