"""A state's files, and how drivers agree on its manifest without a lock.

A file system may have no way to create a file only if it is absent. So each driver takes a *ticket*
that is higher than any it sees, and writes only files whose names have that ticket:

1. It writes a claim, and then reads the highest manifest.
2. To commit, it writes a manifest, and then looks for a higher claim.

If it finds none, every later driver will read that manifest or one that was made from it. If it
finds one, it gives way, and its manifest may or may not be taken up. So a driver commits again the
manifest that it has read before it relies on it. This is Paxos with one disk, and needs only that a
listing shows the files that were written before it began.
"""

import re
import secrets
from itertools import count
from urllib.parse import quote

from ..errors import DamagedError, InvalidArgumentError, LockedError, NotAStoreError
from ._folder import Folder
from ._records import Claim, Manifest, Run, decode_claim, decode_manifest, decode_run, encode

# Tickets are ordered as text. The random part tells apart drivers that took the same number.
_TICKET = r"(\d{12}-[0-9a-f]{16})"
_CLAIM = re.compile(rf"{_TICKET}\.json")
_DRAFT = re.compile(rf"{_TICKET}\.draft")
_MANIFEST = re.compile(rf"{_TICKET}-\d\.json")
_SHARD = re.compile(rf"{_TICKET}-\d{{5}}-[0-9a-f]{{16}}\.tar")
_LONGEST_RUN_FILE = 255


def shard_file(ticket: str, shard: int, attempt: str) -> str:
    return f"{ticket}-{shard:05}-{attempt}.tar"


def claim_file(ticket: str) -> str:
    return f"{ticket}.json"


def _run_file(name: str) -> str:
    file = f"{quote(name, safe='')}.json"
    if not name or len(file) > _LONGEST_RUN_FILE:
        raise InvalidArgumentError(f"the run's name is {name!r}, which is empty or too long")
    return file


def _listed(folder: Folder, kind: re.Pattern[str]) -> list[tuple[str, str]]:
    """The ticket and the name of each file of one kind, lowest first. Other files are not ours."""
    return [(match[1], match[0]) for match in map(kind.fullmatch, folder.names()) if match]


class State:
    """What can be read without disturbing a run."""

    def __init__(self, root: Folder) -> None:
        self.root = root
        self.claims = root / "claims"
        self.manifests = root / "manifests"
        self.runs = root / "runs"
        self.shards = root / "shards"

    def create(self) -> None:
        folders = [self.claims, self.manifests, self.runs, self.shards]
        found = {self.root.path_of(name) for name in self.root.names()}
        if self.manifests.path not in found and found - {folder.path for folder in folders}:
            raise NotAStoreError(f"{self.root.path} has other files, and is not a state")
        for folder in folders:
            folder.create()

    def highest_manifest(self) -> Manifest | None:
        listed = _listed(self.manifests, _MANIFEST)
        while listed:
            _, name = listed[-1]
            try:
                return decode_manifest(self.manifests.read(name), self.manifests.path_of(name))
            except FileNotFoundError:
                # A running driver may have replaced it.
                listed, before = _listed(self.manifests, _MANIFEST), listed
                if listed == before:
                    raise
        return None

    def claim(self, ticket: str) -> Claim:
        file = claim_file(ticket)
        return decode_claim(self.claims.read(file), self.claims.path_of(file))

    def finished_run(self, name: str) -> Run | None:
        file = _run_file(name)
        if not self.runs.has(file):
            return None
        return decode_run(self.runs.read(file), self.runs.path_of(file))


class Lease:
    """A driver's right to change a state, which lasts until another driver starts."""

    def __init__(self, state: State) -> None:
        self._state = state
        self._versions = count()
        self._has_claimed = False
        taken = _listed(state.claims, _CLAIM) + _listed(state.claims, _DRAFT)
        taken += _listed(state.manifests, _MANIFEST)
        number = max((int(ticket.partition("-")[0]) for ticket, _ in taken), default=0) + 1
        self.ticket = f"{number:012}-{secrets.token_hex(8)}"

    def take_over(self, claim: Claim) -> Manifest:
        """Stops all earlier drivers from committing, and gives the manifest that they left."""
        state = self._state
        self._put(state.claims, claim_file(self.ticket), claim)
        self._has_claimed = True
        manifest = state.highest_manifest()
        if manifest is None and (state.runs.names() or _listed(state.shards, _SHARD)):
            raise DamagedError(f"{state.manifests.path} has no manifest; restore the state")
        manifest = manifest or Manifest()
        self.commit(manifest)
        return manifest

    def commit(self, manifest: Manifest) -> None:
        """If this fails, the next driver may still take the manifest up."""
        name = f"{self.ticket}-{next(self._versions)}.json"
        self._put(self._state.manifests, name, manifest)
        self.check()
        self._committed = name

    def check(self) -> None:
        if self.is_over():
            raise self.gave_way()

    def is_over(self) -> bool:
        """Whether a later driver has started."""
        claims = self._state.claims
        if any(ticket > self.ticket for ticket, _ in _listed(claims, _CLAIM)):
            return True
        # A listing can miss both a claim that is being deleted and the new one of the driver that
        # deletes it. Claims are deleted from the lowest up, so then this one is gone too.
        return self._has_claimed and not claims.has(claim_file(self.ticket))

    def gave_way(self) -> LockedError:
        return LockedError(
            f"another run has started on {self._state.root.path}, and this one gave way; "
            "repeat it when that one is done"
        )

    def record_finished(self, run: Run) -> None:
        self._put(self._state.runs, _run_file(run.name), run)

    def tickets_so_far(self) -> list[str]:
        """Those of this driver and of earlier ones whose files may still be there."""
        listed = _listed(self._state.claims, _CLAIM)
        return [ticket for ticket, _ in listed if ticket <= self.ticket]

    def delete_unused(self, manifest: Manifest) -> None:
        """Deletes what the last committed manifest, whose run is published, does not need.

        Later manifests name only its files and those of later tickets. So this is safe however late
        it happens.
        """
        state = self._state
        needed = {self._committed, claim_file(self.ticket), *manifest.shards}
        for folder, kind in [
            (state.shards, _SHARD),
            (state.manifests, _MANIFEST),
            (state.claims, _DRAFT),
            (state.claims, _CLAIM),
        ]:
            for ticket, name in _listed(folder, kind):
                if ticket <= self.ticket and name not in needed:
                    folder.delete(name)

    def _put(self, folder: Folder, name: str, record: Claim | Manifest | Run) -> None:
        draft = f"{self.ticket}.draft"
        self._state.claims.write(draft, encode(record))
        try:
            self._state.claims.move(draft, folder, name)
        except FileNotFoundError as error:
            # Only a later driver deletes a draft.
            raise self.gave_way() from error
