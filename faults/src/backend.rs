//! The reference backend with one fault in one operator.

use opconform::{
    Backend, Conventions, Description, Error, HostView, Reference, Request,
    opinfo::OpInfo,
    samples::{Call, Tensor},
};

use crate::applies::Facts;

pub type Op = &'static OpInfo;
pub type Results = Result<Vec<HostView>, Error>;
pub type Seeds = [(HostView, HostView)];
pub type Gradients = Result<Vec<Option<HostView>>, Error>;

pub struct Fault {
    pub axis: &'static str,
    pub name: String,
    /// Whether the fault could be in this operator, judged without looking at its cases.
    pub applies: Box<dyn Fn(&Facts) -> bool>,
    pub effect: Effect,
}

#[allow(clippy::type_complexity)]
pub enum Effect {
    Call(Box<dyn Fn(Op, &Call<HostView>) -> Results>),
    Backward(Box<dyn Fn(&Seeds, &[HostView]) -> Gradients>),
    /// It cannot take an operand from the host.
    OneDevice,
}

pub fn honest(op: Op, call: &Call<HostView>) -> Results {
    Reference.call(&Request::new(op, call.clone()))
}

pub struct Faulty {
    op: Op,
    fault: Fault,
    /// Whether an operand of the next call was left on the host.
    on_host: bool,
}

impl Faulty {
    pub fn new(op: Op, fault: Fault) -> Faulty {
        Faulty { op, fault, on_host: false }
    }
}

impl Backend for Faulty {
    type Tensor = HostView;

    fn upload(&mut self, host: &Tensor) -> Result<HostView, Error> {
        Reference.upload(host)
    }

    fn upload_to_host(&mut self, host: &Tensor) -> Result<HostView, Error> {
        self.on_host = true;
        Reference.upload(host)
    }

    fn describe(&mut self, view: &HostView) -> Result<Description, Error> {
        Reference.describe(view)
    }

    fn download(&mut self, view: &HostView) -> Result<Tensor, Error> {
        Reference.download(view)
    }

    fn call(&mut self, request: &Request<HostView>) -> Results {
        match &self.fault.effect {
            _ if request.op() != self.op.name() => Reference.call(request),
            Effect::Call(call) => call(self.op, request.call()),
            Effect::OneDevice if std::mem::take(&mut self.on_host) => {
                Err(Error::refused("operands are on two devices"))
            }
            _ => Reference.call(request),
        }
    }

    fn conventions(&self) -> Conventions {
        Conventions { host_indices: true, ..Reference.conventions() }
    }

    fn track(&mut self, view: HostView) -> Result<HostView, Error> {
        Reference.track(view)
    }

    fn backward(&mut self, seeds: &Seeds, leaves: &[HostView]) -> Gradients {
        if let Effect::Backward(backward) = &self.fault.effect {
            backward(seeds, leaves)
        } else {
            Reference.backward(seeds, leaves)
        }
    }
}
