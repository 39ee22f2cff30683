"""What is particular to Linux and systemd: processes, the socket, inotify and the unit."""
