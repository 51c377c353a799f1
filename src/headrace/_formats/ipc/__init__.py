"""Arrow IPC files and streams. pyarrow reads only their schemas, and decompresses."""
