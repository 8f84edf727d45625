//! The reference as a backend, with real views, in-place writes and a backward pass.

use std::{cell::RefCell, rc::Rc};

use opconform_opinfo::OpInfo;
use opconform_samples::{Call, DType, Layout, Operand, Shape, Tensor, Variant, shape};

use super::{Backend, Conventions, Description, Error, Library, Request};

/// Gives the reference's own answers. Wrap it to make a backend with a known fault.
#[derive(Clone, Copy, Debug, Default)]
pub struct Reference;

/// A tensor of the [`Reference`] backend: positions in a shared storage.
#[derive(Clone)]
pub struct HostView(Rc<RefCell<View>>);

#[derive(Clone)]
struct View {
    storage: Rc<RefCell<Tensor>>,
    /// As i64, in the view's shape. `None` for the whole storage as it is.
    positions: Option<Tensor>,
    /// The call that made it.
    origin: Option<(&'static OpInfo, Call<HostView>)>,
}

impl From<Tensor> for HostView {
    fn from(tensor: Tensor) -> Self {
        HostView(Rc::new(RefCell::new(View {
            storage: Rc::new(RefCell::new(tensor)),
            positions: None,
            origin: None,
        })))
    }
}

impl HostView {
    /// All of the storage that it is a view of.
    pub fn storage(&self) -> Tensor {
        self.0.borrow().storage.borrow().clone()
    }

    /// Where each element lies in the storage.
    pub fn positions(&self) -> Vec<usize> {
        let view = self.0.borrow();
        view.positions.as_ref().map_or_else(
            || (0..self.storage().numel()).collect(),
            |at| at.values::<i64>().iter().map(|&i| i as usize).collect(),
        )
    }

    /// Its elements.
    pub fn read(&self) -> Tensor {
        self.0
            .borrow()
            .positions
            .as_ref()
            .map_or_else(|| self.storage(), |at| self.storage().take(&self.positions(), at.shape()))
    }

    /// Writes `values` at these positions of the storage.
    pub fn write(&self, positions: &[usize], values: &Tensor) {
        let written = self.storage().put(positions, values);
        *self.0.borrow().storage.borrow_mut() = written;
    }

    fn shape(&self) -> Shape {
        self.0
            .borrow()
            .positions
            .as_ref()
            .map_or_else(|| self.storage().shape().into(), |at| at.shape().into())
    }

    fn identity(&self) -> u64 {
        Rc::as_ptr(&self.0.borrow().storage) as usize as u64
    }

    fn strides(&self) -> (Shape, usize) {
        let (view, row_major) = (self.0.borrow(), shape::strides(&self.shape()));
        let Some(at) = view.positions.as_ref().filter(|at| at.numel() > 0) else { return (row_major, 0) };
        let values = at.values::<i64>();
        (
            row_major
                .iter()
                .map(|&next| {
                    values.get(next).map_or(1, |second| (second - values[0]).unsigned_abs() as usize)
                })
                .collect(),
            values[0] as usize,
        )
    }

    fn operand(&self, op: &OpInfo) -> Operand {
        let layout =
            op.reads_strides().then(|| Layout::with_strides(&self.shape(), &self.strides().0)).flatten();
        Operand { tensor: self.read(), layout: layout.unwrap_or_default(), fill: None }
    }

    /// Puts `result` where this view points, or else points it at `result`.
    fn receive(&self, result: &HostView, write: bool) -> HostView {
        if write && self.shape() == result.shape() {
            self.write(&self.positions(), &result.read());
        } else {
            let view = result.0.borrow().clone();
            *self.0.borrow_mut() = view;
        }
        self.clone()
    }
}

fn results(op: &OpInfo, call: Call) -> Result<Vec<Tensor>, Error> {
    let checked = op.check(call);
    let signature = checked.verdict.map_err(Error::refused)?;
    Ok(op
        .answer(&checked.call, &signature)
        .outputs
        .iter()
        .zip(&signature.outputs)
        .map(|(values, meta)| values.tensor(meta))
        .collect())
}

impl Backend for Reference {
    type Tensor = HostView;

    fn upload(&mut self, host: &Tensor) -> Result<HostView, Error> {
        Ok(host.clone().into())
    }

    fn describe(&mut self, view: &HostView) -> Result<Description, Error> {
        let meta = opconform_samples::Meta { dtype: view.storage().dtype(), shape: view.shape() };
        Ok(Description { meta, strides: Some(view.strides()), storage: Some(view.identity()) })
    }

    fn download(&mut self, view: &HostView) -> Result<Tensor, Error> {
        Ok(view.read())
    }

    fn call(&mut self, request: &Request<HostView>) -> Result<Vec<HostView>, Error> {
        let (op, views) = (request.info(), request.call());
        let mut call = views.map(|_, view| view.operand(op));
        let is_contiguous = |view: &&HostView| {
            shape::same_strides(&view.shape(), &view.strides().0, &shape::strides(&view.shape()))
        };
        let base = views
            .arg("input")
            .tensor()
            .filter(|view| op.is_view() || (op.name() == "reshape" && is_contiguous(view)));
        let outputs: Vec<HostView> = if let Some(base) = base {
            // A view is its operator applied to the positions.
            let positions =
                Tensor::new(&base.shape(), base.positions().into_iter().map(|i| i as i64).collect());
            call.set(
                "input",
                opconform_samples::Value::Tensor(Operand {
                    tensor: positions,
                    ..call.operand("input").clone()
                }),
            );
            let view = |positions| View { positions: Some(positions), ..base.0.borrow().clone() };
            results(op, call)?
                .into_iter()
                .map(|positions| HostView(Rc::new(RefCell::new(view(positions)))))
                .collect()
        } else {
            results(op, call)?.into_iter().map(HostView::from).collect()
        };
        Ok(match views.variant {
            Variant::InPlace => vec![views.operand("input").receive(&outputs[0], op.writes_in_place())],
            Variant::Out => views
                .arg("out")
                .items()
                .iter()
                .zip(&outputs)
                .filter_map(|(buffer, result)| Some(buffer.tensor()?.receive(result, true)))
                .collect(),
            _ => {
                if let Some(first) = outputs.first() {
                    first.0.borrow_mut().origin = base.is_none().then(|| (op, views.clone()));
                }
                outputs
            }
        })
    }

    fn conventions(&self) -> Conventions {
        Conventions {
            views: true,
            in_place: true,
            out: true,
            resizes_out: true,
            gradients: true,
            ..Conventions::default()
        }
    }

    fn library(&self) -> Library {
        Library { name: "opconform".into(), version: env!("CARGO_PKG_VERSION").into(), device: "cpu".into() }
    }

    fn track(&mut self, view: HostView) -> Result<HostView, Error> {
        Ok(view)
    }

    /// Goes back through one call, which is all that a case has.
    fn backward(
        &mut self,
        seeds: &[(HostView, HostView)],
        leaves: &[HostView],
    ) -> Result<Vec<Option<HostView>>, Error> {
        let mut sums: Vec<Vec<f64>> = leaves.iter().map(|leaf| vec![0.0; leaf.storage().numel()]).collect();
        let mut send = |view: &HostView, gradient: &Tensor| {
            for (_, sums) in
                leaves.iter().zip(&mut sums).filter(|(leaf, _)| leaf.identity() == view.identity())
            {
                view.positions()
                    .into_iter()
                    .zip(gradient.iter())
                    .for_each(|(i, term)| sums[i] += term.to::<f64>());
            }
        };
        for (tensor, incoming) in seeds {
            let origin = tensor.0.borrow().origin.clone();
            let Some((op, views)) = origin else {
                send(tensor, &incoming.read());
                continue;
            };
            let call = Call {
                variant: Variant::Gradient,
                ..views.map(|_, view| Operand::new(view.read(), Layout::empty()))
            }
            .with("grad_output", incoming.read());
            let differentiable = views
                .tensors()
                .filter(|(name, view)| op.is_leaf(name, &Operand::new(view.read(), Layout::empty())));
            differentiable.zip(results(op, call)?).for_each(|((_, view), gradient)| send(view, &gradient));
        }
        let gradient = |(leaf, sums): (&HostView, Vec<f64>)| {
            let dtype: DType = leaf.storage().dtype();
            Some(
                Tensor::new(&leaf.shape(), sums.into_iter().map(|sum| dtype.round(sum)).collect())
                    .cast(dtype)
                    .into(),
            )
        };
        Ok(leaves.iter().zip(sums).map(gradient).collect())
    }
}
