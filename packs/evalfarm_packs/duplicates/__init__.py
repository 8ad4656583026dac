"""The one test of whether two cases are the same task.

`words` reduces text to what a light edit leaves alone, `outlines` hashes a case, `boilerplate` finds
what a pack repeats, `sketches` summarises the rest, and `matching` looks for near neighbours.
`images` tells apart cases whose text is the same and whose pictures are not.
The first four, with `people`, `given_names` and `lexicon`, are the recipe of the format "prints/1".
Fingerprints are kept for ever and cannot be made again,
so a change to the recipe needs a new format beside this one.
"""

from evalfarm_packs.duplicates.ledger import Collision, collisions
from evalfarm_packs.duplicates.prints import Prints
from evalfarm_packs.duplicates.surveys import Survey, survey

__all__ = ["Collision", "Prints", "Survey", "collisions", "survey"]
