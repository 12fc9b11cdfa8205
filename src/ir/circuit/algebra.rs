//! Arithmetic on expressions that drops zeros and ones, and their symbolic derivatives.

use super::expr::Angle::{self, Constant};
use super::expr::{Binary, Exprs, Node, Unary};

pub(crate) const ZERO: Angle = Constant(0.0);
pub(crate) const ONE: Angle = Constant(1.0);

impl Exprs {
    pub fn plus(&mut self, a: Angle, b: Angle) -> Angle {
        match (a, b) {
            (ZERO, other) | (other, ZERO) => other,
            _ => self.add(Node::Binary(Binary::Add, a, b)),
        }
    }

    pub fn minus(&mut self, a: Angle, b: Angle) -> Angle {
        if b == ZERO { a } else { self.add(Node::Binary(Binary::Subtract, a, b)) }
    }

    pub fn times(&mut self, a: Angle, b: Angle) -> Angle {
        match (a, b) {
            (ZERO, _) | (_, ZERO) => ZERO,
            (ONE, other) | (other, ONE) => other,
            _ => self.add(Node::Binary(Binary::Multiply, a, b)),
        }
    }

    pub fn over(&mut self, a: Angle, b: Angle) -> Angle {
        if a == ZERO || b == ONE { a } else { self.add(Node::Binary(Binary::Divide, a, b)) }
    }

    pub fn call(&mut self, function: Unary, a: Angle) -> Angle {
        self.add(Node::Unary(function, a))
    }

    pub fn sum_of_squares(&mut self, parts: impl IntoIterator<Item = Angle>) -> Angle {
        parts.into_iter().fold(ZERO, |sum, part| {
            let square = self.times(part, part);
            self.plus(sum, square)
        })
    }

    pub fn complex_product(&mut self, [a, b]: [Angle; 2], [c, d]: [Angle; 2]) -> [Angle; 2] {
        let [ac, bd, ad, bc] = [(a, c), (b, d), (a, d), (b, c)].map(|(left, right)| self.times(left, right));
        [self.minus(ac, bd), self.plus(ad, bc)]
    }

    fn power(&mut self, a: Angle, b: Angle) -> Angle {
        match b {
            ZERO => ONE,
            ONE => a,
            _ => self.add(Node::Binary(Binary::Power, a, b)),
        }
    }

    /// -1, 0 or 1.
    fn sign(&mut self, a: Angle) -> Angle {
        let below = self.add(Node::Binary(Binary::Least, a, Constant(0.5)));
        let within = self.add(Node::Binary(Binary::Greatest, below, Constant(-0.5)));
        let (up, down) = (self.call(Unary::Ceil, within), self.call(Unary::Floor, within));
        self.plus(up, down)
    }

    /// The partial derivative of a node by its first or its second operand. At a corner it is what
    /// [`Unary::derivative`] and [`Binary::derivatives`] give.
    pub fn slope(&mut self, index: u32, by_second: bool) -> Angle {
        let own = Angle::Symbol(index);
        match (self.nodes()[index as usize], by_second) {
            (Node::Element { .. }, _) => ZERO,
            (Node::Unary(op, a), _) => self.unary_slope(op, a, own),
            (Node::Binary(Binary::Add, ..), _) | (Node::Binary(Binary::Subtract, ..), false) => ONE,
            (Node::Binary(Binary::Subtract, ..), true) => Constant(-1.0),
            (Node::Binary(Binary::Multiply, _, other), false)
            | (Node::Binary(Binary::Multiply, other, _), true) => other,
            (Node::Binary(Binary::Divide, _, b), _) => {
                let above = if by_second { self.call(Unary::Negate, own) } else { ONE };
                self.over(above, b)
            }
            (Node::Binary(Binary::Power, a, b), false) => {
                let lower = self.minus(b, ONE);
                let power = self.power(a, lower);
                self.times(b, power)
            }
            (Node::Binary(Binary::Power, a, _), true) => {
                let logarithm = self.call(Unary::Ln, a);
                self.times(own, logarithm)
            }
            (Node::Binary(Binary::Atan2, a, b), _) => {
                let above = if by_second { self.call(Unary::Negate, a) } else { b };
                let below = self.sum_of_squares([a, b]);
                self.over(above, below)
            }
            (Node::Binary(op @ (Binary::Least | Binary::Greatest), a, b), _) => {
                let gap =
                    if by_second == (op == Binary::Least) { self.minus(a, b) } else { self.minus(b, a) };
                let sign = self.sign(gap);
                let twice = self.plus(ONE, sign);
                self.times(Constant(0.5), twice)
            }
        }
    }

    fn unary_slope(&mut self, op: Unary, a: Angle, own: Angle) -> Angle {
        match op {
            Unary::Negate => Constant(-1.0),
            Unary::Wrap => ONE,
            Unary::Floor | Unary::Ceil => ZERO,
            Unary::Abs => self.sign(a),
            Unary::Exp => own,
            Unary::Ln => self.over(ONE, a),
            Unary::Sqrt => self.over(Constant(0.5), own),
            Unary::Sin => self.call(Unary::Cos, a),
            Unary::Sinh => self.call(Unary::Cosh, a),
            Unary::Cosh => self.call(Unary::Sinh, a),
            Unary::Cos => {
                let sine = self.call(Unary::Sin, a);
                self.call(Unary::Negate, sine)
            }
            Unary::Tan => self.sum_of_squares([ONE, own]),
            Unary::Tanh => {
                let square = self.times(own, own);
                self.minus(ONE, square)
            }
            Unary::Atan => {
                let below = self.sum_of_squares([ONE, a]);
                self.over(ONE, below)
            }
            Unary::Asin | Unary::Acos => {
                let square = self.times(a, a);
                let rest = self.minus(ONE, square);
                let root = self.call(Unary::Sqrt, rest);
                self.over(Constant(if op == Unary::Asin { 1.0 } else { -1.0 }), root)
            }
        }
    }
}
