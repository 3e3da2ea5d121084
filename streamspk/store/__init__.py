"""All the SQL: the speakers, the index and the journal, as plain rows and bytes."""
