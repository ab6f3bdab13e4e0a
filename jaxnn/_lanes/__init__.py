"""A compiler from one member's StableHLO to native code, with a member in each vector lane.

It knows nothing of networks. docs/lanes.md says how it works.
"""
