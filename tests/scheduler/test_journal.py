import pytest
from hypothesis import given
from hypothesis import strategies as st

from evalfarm_core.model.jobs import Attempt, Place, Step
from evalfarm_core.protocol.broker import OrderName
from evalfarm_core.protocol.run_control import Manifest, ManifestPage
from evalfarm_core.records import canonical_bytes, digest_of
from evalfarm_scheduler.orders import journal
from evalfarm_scheduler.orders.journal import Fenced, Journal, JournalBooks, JournalEntry
from evalfarm_scheduler.orders.state import Note, OrderTally
from evalfarm_storage.memory import MemoryBackend
from evalfarm_storage.store import Store

NAME = OrderName(project="default", run="run", number=0, digest=digest_of(b"order"))
EPISODES = 4
EVENTS = st.tuples(
    st.integers(0, EPISODES - 1),
    st.sampled_from(["turn", "turn", "end", "fail", "fail", "last", "aside", "repair"]),
)


def note_for(tally, number, episode, event):
    link = tally.links.get(episode)
    attempt = Attempt(
        episode=episode,
        step=link.job.step if link else 0,
        role=link.step.role if link else "actor",
        outcome="done" if event in ("turn", "end", "aside") else "unusable",
        billed="yes",
        input_tokens=number,
        after=link.job.after if link else None,
        next=Step("judge", number) if event == "turn" else None,
        place=Place(digest_of(bytes([number // 3])), number % 3),
    )
    arm = episode % 2 if attempt.role == "actor" else 0
    return Note(attempt=attempt, counts=event != "aside", last=event == "last", arm=arm)


@given(st.lists(EVENTS, max_size=40), st.integers(1, 9))
def test_replaying_snapshots_and_entries_gives_the_tally_and_manifest_of_the_notes(
    events, entries_per_snapshot
):
    store, live, counted = Store(MemoryBackend(), "default"), OrderTally(EPISODES), []
    writer = Journal(store, NAME)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(journal, "ENTRIES_PER_SNAPSHOT", entries_per_snapshot)
        for number, (episode, event) in enumerate(events):
            notes = ()
            if event == "repair":
                live.repair(live.repairs + 1)
            elif live.is_open(episode):
                notes = (note_for(live, number, episode, event),)
                live.apply(*notes)
            counted += [note.attempt for note in notes if note.counts]
            writer.append(JournalEntry(writer="one", books=JournalBooks(repairs=live.repairs), notes=notes))
    reader, replayed = Journal(store, NAME), OrderTally(EPISODES)
    assert reader.replay(replayed, map).repairs == live.repairs
    assert vars(replayed) == vars(live)
    pages = store.get(reader.seal({}), Manifest).pages
    assert [each for page in pages for each in store.get(page, ManifestPage).attempts] == counted


def test_of_two_schedulers_that_write_the_same_number_the_second_is_fenced_out():
    store = Store(MemoryBackend(), "default")
    first, second = Journal(store, NAME), Journal(store, NAME)
    first.append(JournalEntry(writer="first"))
    with pytest.raises(Fenced):
        second.append(JournalEntry(writer="second"))


def test_a_stored_entry_stays_readable():
    stored = (
        b'{"books":{"ceiling":9,"dearest":0.5,"repairs":1,"unsure":{"actor":{"calls":1,"cost":0.5}}},'
        b'"format":"journal-entry/1","notes":[{"attempt":{"code":"timeout","episode":2,"outcome":"fault",'
        b'"role":"judge","step":1},"last":true,"paid":false}],"writer":"one"}'
    )
    assert canonical_bytes(JournalEntry.model_validate_json(stored)) == stored
