"""A web page that displays the video and accepts commands."""
