"""A store over HTTP: the description of the API that both sides are derived from, and the client.
`_server/api` is the other side. Nothing here is loaded until a `memory+http` URL is opened or a server starts.
"""
