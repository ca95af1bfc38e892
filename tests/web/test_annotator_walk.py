"""A seeded random walk of edits, undos, reloads, a second tab and server restarts."""

import random

import pytest

from tests.web.annotating import Spots, on_disk, second_tab


class Walker:
    """A tab, and what its Undo should take back: (photo, box, whether it was added)."""

    def __init__(self, editor):
        self.editor, self.name, self.steps = editor, "a.jpg", {"a.jpg": [], "b.jpg": []}


@pytest.mark.parametrize("seed", [0, pytest.param(1, marks=pytest.mark.slow)])
def test_a_random_walk_loses_no_box_and_makes_none_up(seed, folder, annotate):
    rng = random.Random(seed)
    cells = [(x, y, x + 10, y + 10) for x in range(5, 90, 16) for y in range(10, 70, 16)]
    suggested, drawable = cells[:6], cells[6:]
    first = annotate(Spots(*suggested))
    server, walkers = first.server, [Walker(first), Walker(second_tab(first))]
    expected = {"a.jpg": set(), "b.jpg": set()}
    used = {"a.jpg": set(), "b.jpg": set()}  # so that no two edits meet in one place
    known = {(walker, name): set() for walker in walkers for name in expected}
    is_up = True

    def check():
        for walker in walkers:
            walker.editor.settle()
        for name, boxes in expected.items():
            assert sorted(box[1:] for box in on_disk(folder, name) or ()) == sorted(boxes)

    def start_again():
        """Each tab takes the new server's model for another, and asks it for suggestions."""
        one, other = (walker.editor.page for walker in walkers)
        with one.expect_response("**/suggestions"), other.expect_response("**/suggestions"):
            server.start()
        check()

    def record(walker, box, added):
        for boxes in (expected[walker.name], known[walker, walker.name]):
            boxes.add(box) if added else boxes.discard(box)
        used[walker.name].add(box)

    def take_free(cells, name):
        return rng.choice([cell for cell in cells if cell not in used[name]] or [None])

    for _ in range(45):
        walker = rng.choice(walkers)
        editor, name, steps = walker.editor, walker.name, walker.steps[walker.name]
        mine = sorted(known[walker, name])
        moves = ["draw", "draw", "move", "delete", "undo", "server"]
        move = rng.choice(moves + ["accept", "reject", "turn", "reload"] * is_up)
        editor.press("Escape")
        if move == "draw" and (box := take_free(drawable, name)):
            editor.drag(*box), record(walker, box, True), steps.append([(box, True)])
        elif move == "move" and mine and (target := take_free(drawable, name)):
            box = rng.choice(mine)
            editor.drag(box[0] + 5, box[1] + 5, target[0] + 5, target[1] + 5)
            record(walker, box, False), record(walker, target, True)
            steps.append([(box, False), (target, True)])
        elif move == "delete" and mine:
            box = rng.choice(mine)
            editor.click(box[0] + 5, box[1] + 5), editor.press("Delete")
            record(walker, box, False), steps.append([(box, False)])
        elif move in ("accept", "reject") and (box := take_free(suggested, name)):
            editor.sees("#accept", "Accept all"), editor.hover(box[0] + 5, box[1] + 5)
            editor.press("c" if move == "accept" else "Delete")
            record(walker, box, move == "accept")
            steps.append([(box, True)] * (move == "accept"))
        elif move == "undo" and steps:
            editor.press("Control+z")
            for box, added in steps.pop():
                record(walker, box, not added)
        elif move == "turn":
            walker.name = "b.jpg" if name == "a.jpg" else "a.jpg"
            editor.go("d" if name == "a.jpg" else "a", walker.name)
        elif move == "reload":
            editor.reload()
        elif move == "server":
            server.stop() if is_up else start_again()
            is_up = not is_up
    if not is_up:
        server.start()
    check()
    assert all(used.values())
