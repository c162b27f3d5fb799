"""These are asv's benchmarks. They need no download, and import the package only once they run."""


class Timed:
    """A timed benchmark is called only a few times, since each call takes a good part of a second.

    The attributes are asv's. Rounds alternate between the two commits.
    """

    number = 1
    repeat = 3
    rounds = 2
    warmup_time = 0
    timeout = 300
