"""`diff`: matching two models by their structure, and saying what differs."""
