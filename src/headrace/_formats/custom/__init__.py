"""The public formats that run a user's code. `headrace.formats` exports them."""
