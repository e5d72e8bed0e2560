//! Groups operators as jq does. jaq binds `//` tighter than an assignment, and `%` tighter than `*` and `/`.

use jaq_core::{
    load::{
        lex::{StrPart, Tok, Token},
        parse::BinaryOp,
    },
    ops::Math,
};

use super::terms::{Term, binary};

/// Turns `(a // b)` into `(. | a // b)`, since the parser drops parentheses and `regroup` must respect them.
pub(super) fn keep_parentheses(token: &mut Token<&str>) {
    let Token(text, kind) = token;
    match kind {
        Tok::Block(tokens) => {
            tokens.iter_mut().for_each(keep_parentheses);

            let has_regrouped_operator = tokens.iter().any(|Token(inner, _)| matches!(*inner, "//" | "%"));
            if text.starts_with('(') && has_regrouped_operator {
                tokens.splice(0..0, [Token(".", Tok::Sym), Token("|", Tok::Sym)]);
            }
        }
        Tok::Str(parts) => {
            for part in parts {
                if let StrPart::Term(inner) = part {
                    keep_parentheses(inner);
                }
            }
        }
        _ => {}
    }
}

/// Puts the operator that jq applies last at the top of `term`.
pub(super) fn regroup(term: Term<'_>) -> Term<'_> {
    let Term::BinOp(left, operator, right) = term else { return term };

    let is_assignment =
        matches!(operator, BinaryOp::Assign | BinaryOp::Update | BinaryOp::UpdateMath(_) | BinaryOp::UpdateAlt);
    let is_product = matches!(operator, BinaryOp::Math(Math::Mul | Math::Div));
    let right = if is_assignment { regroup(*right) } else { *right };

    match (*left, right) {
        // `(a // b) = c` becomes `a // (b = c)`.
        (Term::BinOp(first, BinaryOp::Alt, second), right) if is_assignment => {
            binary(*first, BinaryOp::Alt, binary(*second, operator, right))
        }
        // `a = (b // c)` becomes `(a = b) // c`.
        (left, Term::BinOp(first, BinaryOp::Alt, second)) if is_assignment => {
            binary(binary(left, operator, *first), BinaryOp::Alt, *second)
        }
        // `a * (b % c)` becomes `(a * b) % c`.
        (left, Term::BinOp(first, remainder @ BinaryOp::Math(Math::Rem), second)) if is_product => {
            binary(binary(left, operator, *first), remainder, *second)
        }
        (left, right) => binary(left, operator, right),
    }
}
