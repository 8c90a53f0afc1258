"""Each flow through each way of calling it, beside the script that a team would write instead."""
