-- When each recording, its turns or its corrections last changed, so that a reader who keeps totals
-- counts only those again. A change of the speakers shows in `setup.revision` instead.
CREATE TABLE recording_changes (
    tick INTEGER PRIMARY KEY AUTOINCREMENT,
    recording_id INTEGER NOT NULL
);
CREATE INDEX changes_by_recording ON recording_changes (recording_id);

CREATE TRIGGER a_change_replaces_the_last AFTER INSERT ON recording_changes
BEGIN
    DELETE FROM recording_changes WHERE recording_id = new.recording_id AND tick < new.tick;
END;

-- A new recording is updated at once, with its content.
CREATE TRIGGER note_a_changed_recording AFTER UPDATE ON recordings
BEGIN
    INSERT INTO recording_changes (recording_id) VALUES (new.id);
END;

CREATE TRIGGER note_a_deleted_recording AFTER DELETE ON recordings
BEGIN
    INSERT INTO recording_changes (recording_id) VALUES (old.id);
END;

-- Whatever adds, deletes or corrects a turn sets its voice's `samples`.
CREATE TRIGGER note_changed_turns AFTER UPDATE OF samples ON voices
BEGIN
    INSERT INTO recording_changes (recording_id) VALUES (new.recording_id);
END;

CREATE TRIGGER note_a_changed_correction AFTER UPDATE ON corrections
BEGIN
    INSERT INTO recording_changes (recording_id)
    SELECT id FROM recordings WHERE content_id = new.content_id;
END;

CREATE TRIGGER note_a_deleted_correction AFTER DELETE ON corrections
BEGIN
    INSERT INTO recording_changes (recording_id)
    SELECT id FROM recordings WHERE content_id = old.content_id;
END;
