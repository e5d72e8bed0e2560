//! Finds the mistakes in a rule that its schema shows: unknown names, and comparisons of different types.
//!
//! Kubernetes has a whole type checker. This one follows fields and literals, and takes all else on trust.

use kube_cel::cel::{
    IdedExpr,
    common::ast::{CallExpr, Expr, LiteralValue, operators},
};

use super::{
    Program, corrections,
    functions::{self, TYPES},
    rewrite::{literal_text, qualified_name},
};
use crate::apiserver::json::{Lenient, Value};

/// The methods whose first arguments name variables.
const LOOPS: [&str; 9] =
    ["all", "exists", "existsOne", "exists_one", "transformList", "transformMap", "sortBy", "optMap", "optFlatMap"];

#[derive(Clone, Copy)]
enum Type<'a> {
    Unknown,
    /// The name of the type in CEL.
    Scalar(&'static str),
    /// An object, a map or a list with this schema.
    Nested(&'a Value),
}

impl<'a> Type<'a> {
    fn of(schema: &'a Value) -> Self {
        match schema["type"].text() {
            "object" | "array" => Self::Nested(schema),
            "boolean" => Self::Scalar("bool"),
            "integer" => Self::Scalar("int"),
            "number" => Self::Scalar("double"),
            "string" if schema["format"].is_null() => Self::Scalar("string"),
            _ => Self::Unknown,
        }
    }

    fn field(self, name: &str) -> Result<Self, String> {
        let Self::Nested(schema) = self else { return Ok(Self::Unknown) };

        // Rules at the root of a resource see these, whatever its schema says.
        if matches!(name, "apiVersion" | "kind" | "metadata") {
            return Ok(Self::Unknown);
        }
        match schema["properties"].get(name).or(schema.get("additionalProperties")) {
            Some(field) => Ok(Self::of(field)),
            None => Err(format!("undefined field '{name}'")),
        }
    }

    fn item(self) -> Self {
        match self {
            Self::Nested(schema) => Self::of(&schema["items"]),
            _ => Self::Unknown,
        }
    }
}

impl Program {
    /// Gives the name of the result's type, if that is known to be a scalar. `schema` is that of `self`.
    pub fn check_types(&self, schema: &Value, is_old_optional: bool) -> Result<Option<&'static str>, String> {
        let old = if is_old_optional { Type::Unknown } else { Type::of(schema) };
        let mut checker = Checker { variables: vec![("self", Type::of(schema)), ("oldSelf", old)] };

        match checker.infer(&self.expression)? {
            Type::Scalar(name) => Ok(Some(name)),
            _ => Ok(None),
        }
    }
}

struct Checker<'a> {
    /// The innermost variable is last.
    variables: Vec<(&'a str, Type<'a>)>,
}

impl<'a> Checker<'a> {
    fn infer(&mut self, expression: &'a IdedExpr) -> Result<Type<'a>, String> {
        match &expression.expr {
            Expr::Literal(LiteralValue::Boolean(_)) => Ok(Type::Scalar("bool")),
            Expr::Literal(LiteralValue::Int(_)) => Ok(Type::Scalar("int")),
            Expr::Literal(LiteralValue::Double(_)) => Ok(Type::Scalar("double")),
            Expr::Literal(LiteralValue::String(_)) => Ok(Type::Scalar("string")),
            Expr::Ident(name) => self.variable(name),
            Expr::Call(call) => self.infer_call(call),
            Expr::List(list) => self.infer_each(&list.elements).map(|_| Type::Unknown),
            Expr::Comprehension(each) => {
                let item = self.infer(&each.iter_range)?.item();
                let variables = [(each.iter_var.as_str(), item), (each.accu_var.as_str(), Type::Unknown)];
                self.infer_inside(&variables, std::slice::from_ref(&each.loop_step))
            }
            _ => Ok(Type::Unknown),
        }
    }

    fn variable(&self, name: &str) -> Result<Type<'a>, String> {
        match self.variables.iter().rfind(|(known, _)| *known == name) {
            Some((_, found)) => Ok(*found),
            None if TYPES.contains(&name) => Ok(Type::Unknown),
            None => Err(format!("undeclared reference to '{name}'")),
        }
    }

    fn infer_each(&mut self, expressions: &'a [IdedExpr]) -> Result<Vec<Type<'a>>, String> {
        expressions.iter().map(|expression| self.infer(expression)).collect()
    }

    fn infer_inside(&mut self, variables: &[(&'a str, Type<'a>)], body: &'a [IdedExpr]) -> Result<Type<'a>, String> {
        let outer = self.variables.len();
        self.variables.extend(variables);
        self.infer_each(body)?;
        self.variables.truncate(outer);
        Ok(Type::Unknown)
    }

    fn infer_call(&mut self, call: &'a CallExpr) -> Result<Type<'a>, String> {
        let name = call.func_name.as_str();
        if let Some(target) = &call.target
            && !functions::exists(&qualified_name(call))
        {
            let target = self.infer(target)?;
            if LOOPS.contains(&name) {
                return self.infer_loop(target, &call.args);
            }
        }

        match (name, self.infer_each(&call.args)?.as_slice()) {
            (operators::INDEX, [Type::Nested(schema), _]) if schema["type"] == "array" => {
                Ok(Type::of(&schema["items"]))
            }
            (operators::INDEX, [container, _]) => {
                literal_text(&call.args[1]).map_or(Ok(Type::Unknown), |key| container.field(key))
            }
            (operators::OPT_INDEX, [container, _]) => {
                literal_text(&call.args[1]).map(|key| container.field(key)).transpose()?;
                Ok(Type::Unknown)
            }
            (corrections::EQUALS | corrections::NOT_EQUALS, [Type::Scalar(a), Type::Scalar(b)]) if a != b => {
                Err(format!("found no matching overload for '_{}_' applied to '({a}, {b})'", &name[1..]))
            }
            _ => Ok(Type::Unknown),
        }
    }

    fn infer_loop(&mut self, target: Type<'a>, arguments: &'a [IdedExpr]) -> Result<Type<'a>, String> {
        let has_one_variable = arguments.len() <= 2;
        let (names, body) = arguments.split_at(if has_one_variable { arguments.len().min(1) } else { 2 });
        let each = if has_one_variable { target.item() } else { Type::Unknown };

        let mut variables = Vec::new();
        for name in names {
            let Expr::Ident(name) = &name.expr else { return Err("argument must be a simple name".into()) };
            variables.push((name.as_str(), each));
        }
        self.infer_inside(&variables, body)
    }
}
