"""The PC algorithm's directions, for data without hidden common causes."""

from copy import copy

from doable.discovery.boss import Parents, boss
from doable.discovery.skeleton import Skeleton
from doable.graph.pattern import Pattern


def pc(skeleton: Skeleton) -> Pattern[int]:
    """Direct what the knowledge, the colliders and Meek's rules imply. A collider yields to a clearer one."""
    neighbours = skeleton.neighbours()
    edges = [(a, b) for a, around in enumerate(neighbours) for b in around]
    pattern = skeleton.knowledge.imposed(Pattern(range(len(neighbours)), (), edges))
    for a, middle, b in skeleton.colliders():
        if pattern.below([middle], surely=True).isdisjoint((a, b)):
            for end in pattern.loose[middle] & {a, b}:
                pattern.direct(end, middle)
    return pattern.completed(wary=True)


def best_within(skeleton: Skeleton, start: Pattern[int]) -> Pattern[int]:
    """Give the best-scoring class among the skeleton's edges, by BOSS from an order that follows a pattern's arrows.

    It is always a class of diagrams, and it finds a variable's parents without trying every set of its neighbours.
    """
    knowledge = copy(skeleton.knowledge)
    knowledge.allowed = knowledge.allowed & skeleton.joined
    order = sorted(start.nodes, key=lambda v: -len(start.below([v], surely=True)))
    while True:
        choices = boss(Parents(skeleton.information, knowledge), order)
        found = knowledge.class_of([choice.parents for choice in choices])
        if not skeleton.information.revised(found):
            return found
