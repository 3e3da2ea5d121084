"""Label files: RTTM and the other formats."""
