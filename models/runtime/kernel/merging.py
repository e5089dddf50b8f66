"""Merging similar tokens, the cheapest pair first, by Ward's (1963) criterion.

A merge costs the two tokens' squared distance over the sum of their inverse worths, as a share of a usual token's
squared length. A token's worth is its size. With a guide, it also grows with how much the pooling head would take
from the token if this layer were the last.
"""

from reelmill.models.runtime.kernel.builder import FLOAT, I32, I64, TINY, Builder, Value
from reelmill.models.runtime.kernel.gram import gram

NEVER = 1e30  # the cost of merging a token with itself, or with one that is gone
LEAST_POOLED = 0.2  # of an even share, since later layers read the token too


def merge(b: Builder) -> None:
    """In place, up to `most` times, which is 1 or more. The tokens that are left come first, and other sizes become 0.

    `guide` has `guides` rows: none, or one that gives a token's mean and then one for each head's logits, in base 2.
    `limits` has the highest cost to pay for each row saved, and the most that a usual squared length is taken to be.
    `sizes` is padded with zeros to the length of `costs`' rows; see `gram` for that, and for `room`.
    """
    x, sizes, guide, limits, room, costs, tokens, guides, dim, most = b.function.args
    count = b.add(tokens, guides)
    gram(b, x, guide, room, costs, tokens, count, dim)
    merging = _Merging(b, x, sizes, costs, tokens, b.groups_of(b.target.lanes, count), dim)
    with b.if_then(b.icmp_signed(">", guides, I64(0))):
        merging.weigh_by_pooling(b.sub(guides, I64(1)))
    merging.price(b.spread(b.floats, limits, 4))
    merging.merge_while_under(b.get(FLOAT, limits), most)
    merging.close_gaps()
    b.ret_void()


class _Merging:
    """Each row has a number for each token, in `groups` vectors. Past the tokens, and for those gone, worths are 0."""

    def __init__(self, b: Builder, x: Value, sizes: Value, costs: Value, tokens: Value, groups: Value, dim: Value):
        self.b = b
        self.x = x
        self.sizes = sizes
        self.costs = costs  # products at first
        self.tokens = tokens
        self.groups = groups
        self.dim = dim
        # `least` is never above its token's least cost. No merge lowers that, so it is corrected only when lowest.
        self.worths, self.squares, self.least = (b.room(groups) for _ in range(3))
        with b.loop(groups) as group:
            size = self.vector(sizes, group)
            self.put(size, self.worths, group)
            self.put(b.floats(0.0), self.squares, group)
            self.put(self.if_there(size, b.floats(0.0), NEVER), self.least, group)
        with b.loop(tokens) as token:
            b.put(b.get(FLOAT, b.at(self.row(token), token, 4)), b.at(self.squares, token, 4))

    def weigh_by_pooling(self, heads: Value) -> None:
        b = self.b
        pooled, weights, inverses = (b.room(self.groups) for _ in range(3))
        dims = b.repeat(b.sitofp(self.dim, FLOAT))
        with b.loop(self.groups) as group:
            mean = self.vector(self.row(self.tokens), group)
            variance = b.fsub(b.fdiv(self.vector(self.squares, group), dims), b.fmul(mean, mean))
            self.put(b.fdiv(b.floats(1.0), b.math("sqrt", b.larger(variance, b.floats(TINY)))), inverses, group)
            self.put(b.floats(LEAST_POOLED), pooled, group)
        whole = self.total(self.sizes)
        with b.loop(heads) as head:
            products = self.row(b.add(b.add(self.tokens, head), I64(1)))
            peak = [b.floats(-NEVER)]
            with b.loop(self.groups, peak) as group:
                logit = b.fmul(self.vector(products, group), self.vector(inverses, group))
                self.put(logit := self.if_there(self.vector(self.sizes, group), logit, -NEVER), weights, group)
                peak[0] = b.larger(logit, peak[0])
            highest = b.across(b.larger, peak[0])
            total = [b.floats(0.0)]
            with b.loop(self.groups, total) as group:
                self.put(weight := b.exp2(b.fsub(self.vector(weights, group), highest)), weights, group)
                total[0] = b.math("fmuladd", weight, self.vector(self.sizes, group), total[0])
            gain = b.fdiv(whole, b.fmul(b.across(b.fadd, total[0]), b.repeat(b.sitofp(heads, FLOAT))))
            with b.loop(self.groups) as group:
                self.put(
                    b.math("fmuladd", self.vector(weights, group), gain, self.vector(pooled, group)), pooled, group
                )
        with b.loop(self.groups) as group:
            root = b.math("sqrt", self.vector(pooled, group))
            worth = b.fmul(b.fmul(root, b.math("sqrt", root)), self.vector(self.sizes, group))  # the power 3/4, tuned
            self.put(worth, self.worths, group)

    def price(self, max_square: Value) -> None:
        b = self.b
        # The usual squared length is the harmonic mean, as a few tokens are far longer than the rest.
        inverses = [b.floats(0.0)]
        with b.loop(self.groups, inverses) as group:
            square = b.larger(self.vector(self.squares, group), b.floats(TINY))
            inverses[0] = b.fadd(inverses[0], b.fdiv(self.vector(self.sizes, group), square))
        least = b.fdiv(self.total(self.sizes), max_square)
        scale = b.fdiv(b.larger(b.across(b.fadd, inverses[0]), least), self.total(self.worths))
        with b.loop(self.tokens) as token:
            own_worth, own_square = (b.spread(b.floats, b.at(each, token, 4)) for each in (self.worths, self.squares))
            with b.loop(self.groups) as group:
                product, worth, square = (self.vector(r, group) for r in (self.row(token), self.worths, self.squares))
                distance = b.fmul(b.math("fmuladd", product, b.floats(-2.0), b.fadd(own_square, square)), scale)
                cost = b.fmul(distance, b.fdiv(b.fmul(own_worth, worth), b.fadd(own_worth, worth)))
                self.put(self.if_there(worth, cost, NEVER), self.row(token), group)
            b.put(FLOAT(NEVER), b.at(self.row(token), token, 4))

    def merge_while_under(self, max_cost: Value, most: Value) -> None:
        b = self.b
        rows = b.target.rows
        left = [self.tokens]
        with b.repeated(left) as go_on:
            # The products take whole tiles, so the last merges that empty one are worth more.
            in_last_tile = b.add(b.urem(b.sub(left[0], I64(1)), I64(rows)), I64(1))
            limit = b.fdiv(b.fmul(max_cost, FLOAT(float(rows))), b.sitofp(in_last_tile, FLOAT))
            bound, kept = self.lowest(self.least)
            cost, gone = self.lowest(self.row(kept))
            b.put(cost, b.at(self.least, kept, 4))
            is_affordable = b.fcmp_ordered("<", bound, limit)
            is_next = b.and_(is_affordable, b.fcmp_ordered("<=", cost, bound))
            with b.if_then(is_next):
                self.join(kept, gone, b.repeat(cost))
            left[0] = b.sub(left[0], b.zext(is_next, I64))
            go_on(b.and_(is_affordable, b.icmp_signed(">", left[0], b.sub(self.tokens, most))))

    def join(self, kept: Value, gone: Value, cost: Value) -> None:
        """The costs follow by the formula of Lance and Williams (1967)."""
        b = self.b
        own, other = (b.spread(b.floats, b.at(self.worths, token, 4)) for token in (kept, gone))
        both = b.fadd(own, other)
        share = b.fdiv(other, both)
        with b.loop(b.udiv(self.dim, I64(b.target.lanes))) as part:
            first, second = (self.vector(self.token(token), part) for token in (kept, gone))
            self.put(b.math("fmuladd", b.fsub(second, first), share, first), self.token(kept), part)
        with b.loop(self.groups) as group:
            worth, to_own, to_other = (self.vector(r, group) for r in (self.worths, self.row(kept), self.row(gone)))
            total = b.fadd(b.fmul(b.fadd(own, worth), to_own), b.fmul(b.fadd(other, worth), to_other))
            self.put(b.fdiv(b.fsub(total, b.fmul(worth, cost)), b.fadd(both, worth)), self.row(kept), group)
        with b.loop(self.tokens) as token:
            b.put(b.get(FLOAT, b.at(self.row(kept), token, 4)), b.at(self.row(token), kept, 4))
            b.put(FLOAT(NEVER), b.at(self.row(token), gone, 4))
        for totals in (self.sizes, self.worths):
            places = [b.at(totals, token, 4) for token in (kept, gone)]
            b.put(b.fadd(*(b.get(FLOAT, place) for place in places)), places[0])
            b.put(FLOAT(0.0), places[1])
        b.put(FLOAT(NEVER), b.at(self.least, gone, 4))

    def close_gaps(self) -> None:
        b = self.b
        filled = [I64(0)]
        with b.loop(self.tokens, filled) as token:
            size = b.get(FLOAT, b.at(self.sizes, token, 4))
            is_there = b.fcmp_ordered(">", size, FLOAT(0.0))
            with b.if_then(b.and_(is_there, b.icmp_signed("<", filled[0], token))):
                b.put(FLOAT(0.0), b.at(self.sizes, token, 4))
                b.put(size, b.at(self.sizes, filled[0], 4))
                with b.loop(b.udiv(self.dim, I64(b.target.lanes))) as part:
                    self.put(self.vector(self.token(token), part), self.token(filled[0]), part)
            filled[0] = b.add(filled[0], b.zext(is_there, I64))

    def lowest(self, row: Value) -> tuple[Value, Value]:
        """Its value and place. What is not a number is never the lowest."""
        b = self.b
        found = [b.floats(NEVER), b.ints(None), b.ints(list(range(b.target.lanes)))]
        with b.loop(self.groups, found) as group:
            lowest, places, coming = found
            is_lower = b.fcmp_ordered("<", values := self.vector(row, group), lowest)
            found[0] = b.select(is_lower, values, lowest)
            found[1] = b.select(is_lower, coming, places)
            found[2] = b.add(coming, b.ints(b.target.lanes))
        lowest = b.across(b.smaller, found[0])
        place = b.extract_element(found[1], b.first_set(b.mask(b.fcmp_ordered("==", found[0], lowest))))
        return b.extract_element(lowest, I32(0)), b.zext(place, I64)

    def total(self, row: Value) -> Value:
        total = [self.b.floats(0.0)]
        with self.b.loop(self.groups, total) as group:
            total[0] = self.b.fadd(total[0], self.vector(row, group))
        return self.b.across(self.b.fadd, total[0])

    def if_there(self, worths: Value, values: Value, otherwise: float) -> Value:
        b = self.b
        return b.select(b.fcmp_ordered(">", worths, b.floats(0.0)), values, b.floats(otherwise))

    def token(self, number: Value) -> Value:
        return self.b.at(self.x, number, self.dim, 4)

    def row(self, token: Value) -> Value:
        return self.b.at(self.costs, token, self.groups, self.b.vector_bytes)

    def vector(self, row: Value, group: Value) -> Value:
        return self.b.get(self.b.floats, self.b.at(row, group, self.b.vector_bytes))

    def put(self, vector: Value, row: Value, group: Value) -> None:
        self.b.put(vector, self.b.at(row, group, self.b.vector_bytes))
