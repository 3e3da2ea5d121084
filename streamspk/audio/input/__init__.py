"""The bytes of a source, before FFmpeg reads them: files, pipes, web servers and playlists."""
