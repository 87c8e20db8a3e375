//! Adding nodes and constants to a graph.

use candle_core::Tensor;
use vwci_kernels::Affine;

use super::proto::{self, Attribute};
use crate::Result;

impl proto::Graph {
    /// Adds a node, and gives the name of its output.
    pub fn push(&mut self, op: &str, inputs: &[&str], attributes: Vec<Attribute>) -> String {
        let name = format!("{}_{}", op.to_lowercase(), self.node.len());
        self.push_named(&name, op, inputs, attributes);
        name
    }

    pub fn push_named(&mut self, name: &str, op: &str, inputs: &[&str], attribute: Vec<Attribute>) {
        self.node.push(proto::Node {
            input: inputs.iter().map(|&input| input.to_owned()).collect(),
            output: vec![name.to_owned()],
            name: name.to_owned(),
            op_type: op.to_owned(),
            attribute,
        });
    }

    pub fn constant<'a>(&mut self, name: &'a str, dims: &[usize], values: &[f32]) -> &'a str {
        self.initializer
            .push(proto::Tensor::floats(name, dims, values));
        name
    }

    /// Adds a node without attributes.
    pub fn op(&mut self, op: &str, inputs: &[&str]) -> String {
        self.push(op, inputs, Vec::new())
    }

    /// Adds a node whose second input is a constant.
    pub fn with(&mut self, op: &str, input: &str, constant: &Tensor) -> Result<String> {
        let name = format!("constant_{}", self.initializer.len());
        self.constant(&name, constant.dims(), &constant.flatten_all()?.to_vec1()?);
        Ok(self.op(op, &[input, &name]))
    }

    pub fn with_number(&mut self, op: &str, input: &str, number: f32) -> String {
        let name = format!("constant_{}", self.initializer.len());
        self.constant(&name, &[], &[number]);
        self.op(op, &[input, &name])
    }

    /// Adds a node whose further inputs are lists of integers.
    pub fn with_integers(&mut self, op: &str, input: &str, lists: &[&[i64]]) -> String {
        let first = self.initializer.len();
        let names: Vec<_> = (0..lists.len())
            .map(|list| format!("constant_{}", first + list))
            .collect();
        let constants = names
            .iter()
            .zip(lists)
            .map(|(name, list)| proto::Tensor::integers(name, list));
        self.initializer.extend(constants);
        self.op(
            op,
            &[input]
                .into_iter()
                .chain(names.iter().map(String::as_str))
                .collect::<Vec<_>>(),
        )
    }

    pub fn affine(&mut self, input: &str, map: &Affine) -> Result<String> {
        let product = self.with("MatMul", input, &map.weight)?;
        self.with("Add", &product, &map.bias)
    }

    /// `width` values of the last axis, from `start`.
    pub fn columns(&mut self, input: &str, start: usize, width: usize) -> String {
        self.with_integers(
            "Slice",
            input,
            &[&[start as i64], &[(start + width) as i64], &[-1]],
        )
    }

    /// Reduces one axis, and keeps it.
    pub fn reduce(&mut self, op: &str, input: &str, axis: usize) -> String {
        self.push(op, &[input], vec![Attribute::ints("axes", &[axis])])
    }

    /// Divides by the root of the mean square along `axis` plus `floor`.
    pub fn normalise(&mut self, input: &str, axis: usize, floor: f32) -> String {
        let squares = self.with_number("Pow", input, 2.0);
        let mean = self.reduce("ReduceMean", &squares, axis);
        let floored = self.with_number("Add", &mean, floor);
        let root = self.op("Sqrt", &[&floored]);
        self.op("Div", &[input, &root])
    }

    /// Joins rows side by side.
    pub fn join(&mut self, parts: &[String]) -> String {
        self.push(
            "Concat",
            &parts.iter().map(String::as_str).collect::<Vec<_>>(),
            vec![Attribute::int("axis", 1)],
        )
    }
}
