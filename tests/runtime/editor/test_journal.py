from contextlib import closing

import pytest

from edgetrack.runtime.editor.journal import EditJournal, get_journal_path
from edgetrack.runtime.editor.keyframes import Action, Operation

# Edit journal 1, as users have stored it.
STORED_JOURNAL = b"""\
{"v":1,"type":"edit","operations":[{"action":"start","target":1,"frame":3,"video_time":0.1,\
"box":[1.0,2.0,30.0,40.0],"label":"car"},{"action":"select","target":1,"frame":3,"video_time":0.1}]}
{"v":1,"type":"edit","operations":[{"action":"end","target":1,"frame":9,"video_time":0.3}]}
{"v":1,"type":"undo","operations":[]}
"""
START = Operation(Action.START, 1, 3, 0.1, (1.0, 2.0, 30.0, 40.0), "car")
SELECT, END = Operation(Action.SELECT, 1, 3, 0.1), Operation(Action.END, 1, 9, 0.3)


def open_journal(path):
    journal = EditJournal()
    journal.open_file(path)
    return closing(journal)


def test_journal_writes_stored_format(tmp_path):
    with open_journal(tmp_path / "edits") as journal:
        journal.add_edit([START, SELECT], defers_saving=True)
        journal.add_edit([END])
        journal.undo()
    assert (tmp_path / "edits").read_bytes() == STORED_JOURNAL
    stored_actions = "start correct end select remove_keyframe remove_target"
    assert " ".join(action.value for action in Action) == stored_actions


def test_journal_with_truncated_last_line_restores_edits_and_redo(tmp_path):
    (path := tmp_path / "edits").write_bytes(STORED_JOURNAL + b'{"v":1,"ty')
    with open_journal(path) as journal:
        assert list(journal.get_operations()) == [START, SELECT]
        journal.redo()
    with open_journal(path) as journal:
        assert list(journal.get_operations()) == [START, SELECT, END]


def test_journal_with_invalid_line_fails_and_keeps_file(tmp_path):
    (path := tmp_path / "edits").write_bytes(content := b"{}\n" + STORED_JOURNAL)
    with closing(EditJournal()) as journal, pytest.raises(ValueError, match="line 1 is not"):
        journal.open_file(path)
    assert path.read_bytes() == content


def test_journal_in_use_is_rejected_and_unused_is_deleted(tmp_path):
    with open_journal(tmp_path / "edits"), pytest.raises(ValueError, match="another runner"):
        open_journal(tmp_path / "edits")
    assert list(tmp_path.iterdir()) == []


def test_journal_path_depends_on_content_and_settings_but_not_mtime(tmp_path):
    (video := tmp_path / "a.mp4").write_bytes(b"first")
    path = get_journal_path("a", [video], [0])
    video.write_bytes(b"first")
    assert get_journal_path("a", [video], [0]) == path != get_journal_path("a", [video], [90])
    video.write_bytes(b"other")
    assert get_journal_path("a", [video], [0]) != path
