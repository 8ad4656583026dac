"""The HTTP API's requests and responses, which the gate and every client share. Fields are only ever added.

None of these classes is stored, and none holds a stored record. The API's contract and the store's formats
can therefore change separately.
"""
