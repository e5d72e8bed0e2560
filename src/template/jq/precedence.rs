//! Groups operators as jq does. jaq binds `//` tighter than an assignment, and `%` tighter than `*` and `/`.

use jaq_core::{
    load::{
        lex::{StrPart, Tok, Token},
        parse::BinaryOp,
    },
    ops::Math,
};

use super::rewrite::{T, binary};

/// Turns `(a // b)` into `(. | a // b)`, since the parser drops parentheses and `regroup` must respect them.
pub(super) fn keep_parentheses(token: &mut Token<&str>) {
    match &mut token.1 {
        Tok::Block(tokens) => {
            tokens.iter_mut().for_each(keep_parentheses);
            if token.0.starts_with('(') && tokens.iter().any(|inner| matches!(inner.0, "//" | "%")) {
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
pub(super) fn regroup(term: T<'_>) -> T<'_> {
    let T::BinOp(left, operator, right) = term else { return term };
    let assigns =
        matches!(operator, BinaryOp::Assign | BinaryOp::Update | BinaryOp::UpdateMath(_) | BinaryOp::UpdateAlt);
    let scales = matches!(operator, BinaryOp::Math(Math::Mul | Math::Div));
    let right = if assigns { regroup(*right) } else { *right };

    match (*left, right) {
        (T::BinOp(first, BinaryOp::Alt, second), right) if assigns => {
            binary(*first, BinaryOp::Alt, binary(*second, operator, right))
        }
        (left, T::BinOp(first, BinaryOp::Alt, second)) if assigns => {
            binary(binary(left, operator, *first), BinaryOp::Alt, *second)
        }
        (left, T::BinOp(first, remainder @ BinaryOp::Math(Math::Rem), second)) if scales => {
            binary(binary(left, operator, *first), remainder, *second)
        }
        (left, right) => binary(left, operator, right),
    }
}
