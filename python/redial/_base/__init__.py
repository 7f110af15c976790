"""What both ways of opening a channel use. It runs on any platform, and needs no core."""
