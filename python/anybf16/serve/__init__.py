"""A server with OpenAI's interface: `python -m anybf16.serve MODEL`."""
