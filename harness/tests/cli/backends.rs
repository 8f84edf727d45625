//! Backends that are wrong on purpose. Each is the reference, except in `neg`.

use std::{process::Command, time::Duration};

use opconform::{
    Adapter, Backend, Conventions, Description, Error, HostView, Library, Reference, Remote, Request, Suite,
    samples::{Call, DType, Number, Tensor, Variant},
};

type Results = Result<Vec<HostView>, Error>;
/// Sees a plain call's input and its right results.
type Quirk = fn(&mut Quirky, &Call<HostView>, Results) -> Results;

pub struct Quirky {
    op: &'static str,
    quirk: Quirk,
    poisoned: bool,
    calls: usize,
}

impl Backend for Quirky {
    type Tensor = HostView;

    fn upload(&mut self, host: &Tensor) -> Result<HostView, Error> {
        if self.poisoned { Err(Error::refused("the device is lost")) } else { Reference.upload(host) }
    }

    fn describe(&mut self, view: &HostView) -> Result<Description, Error> {
        Reference.describe(view)
    }

    fn download(&mut self, view: &HostView) -> Result<Tensor, Error> {
        Reference.download(view)
    }

    fn call(&mut self, request: &Request<HostView>) -> Results {
        let right = Reference.call(request);
        if [request.op(), "*"].contains(&self.op) && request.variant() == Variant::Plain {
            (self.quirk)(self, request.call(), right)
        } else {
            right
        }
    }

    fn conventions(&self) -> Conventions {
        let refusal_paths = std::env::var("REFUSAL_PATH").into_iter().collect();
        Conventions { refusal_panics: vec!["check failed".into()], refusal_paths, ..Conventions::default() }
    }

    fn library(&self) -> Library {
        Library { device: std::env::var("DEVICE").unwrap_or_default(), ..Library::default() }
    }

    fn is_poisoned(&mut self) -> bool {
        self.poisoned
    }
}

fn changed(right: Results, change: impl Fn(Tensor) -> Tensor) -> Results {
    Ok(vec![change(right?[0].read()).into()])
}

fn zeroed(right: Results) -> Results {
    changed(right, |tensor| Tensor::full(tensor.dtype(), tensor.shape(), Number::Int(77)))
}

fn scale_result(right: Results, factor: f64) -> Results {
    changed(right, |tensor| {
        Tensor::from_fn(tensor.dtype(), tensor.shape(), |i| Number::Float(tensor.get(i).to::<f64>() * factor))
    })
}

/// True of exactly one case of `neg` in f32: `DOOMED`.
fn is_doomed(call: &Call<HostView>) -> bool {
    call.operand("input").read().shape().len() == 6
}

pub const DOOMED: &str = "neg/f32/rank6";

#[allow(unconditional_recursion)]
fn recurse(depth: usize) -> usize {
    std::hint::black_box(recurse(depth + 1)) + depth
}

pub fn suite() -> Suite {
    let quirks: [(&str, &str, Quirk); _] = [
        ("right", "", |_, _, right| right),
        ("wrong-value", "neg", |_, _, right| zeroed(right)),
        ("wrong-shape", "neg", |_, _, right| changed(right, |tensor| tensor.reshape(&[1, tensor.numel()]))),
        ("wrong-dtype", "neg", |_, _, right| changed(right, |tensor| tensor.cast(DType::F64))),
        ("panics", "neg", |_, _, _| panic!("oh no")),
        ("accepts", "neg", |_, call, right| right.or_else(|_| Ok(vec![call.operand("input").clone()]))),
        ("panics-to-refuse", "neg", |_, _, right| Ok(right.expect("unplanned"))),
        ("checks-by-panic", "neg", |_, _, right| Ok(right.expect("check failed"))),
        ("prints", "neg", |_, _, right| right.inspect(|_| println!("noise on stdout"))),
        ("past-1024", "neg", |_, call, right| {
            if call.operand("input").read().shape().iter().any(|&size| size > 1024) {
                zeroed(right)
            } else {
                right
            }
        }),
        ("one-element", "neg", |_, call, right| {
            if call.operand("input").read().shape() == [1] { zeroed(right) } else { right }
        }),
        ("slightly-off", "neg", |_, _, right| scale_result(right, 1.0 + 2e-7)),
        ("scaled", "neg", |_, _, right| {
            scale_result(right, std::env::var("SCALE").unwrap().parse().unwrap())
        }),
        ("lacks-neg", "neg", |_, _, _| Err(Error::NotImplemented)),
        ("lacks-everything", "*", |_, _, _| Err(Error::NotImplemented)),
        ("lacks-nonzero", "nonzero", |_, _, _| Err(Error::NotImplemented)),
        ("always-hangs", "neg", |_, _, right| {
            right.inspect(|_| std::thread::sleep(Duration::from_secs(600)))
        }),
        ("slow-and-wrong", "neg", |own, _, right| {
            own.calls += 1;
            // The shrinker's worker is the second to start, and this tells a test that it is at work.
            if own.calls == 2 {
                std::fs::write("shrinking", "").unwrap();
                std::thread::sleep(Duration::from_secs(600));
            }
            zeroed(right)
        }),
        ("wavers", "neg", |own, _, right| {
            own.calls += 1;
            if own.calls == 1 { zeroed(right) } else { Err(Error::refused("not now")) }
        }),
        ("transposed-weight", "conv2d", |_, call, right| {
            let positions = call.operand("weight").positions();
            if right.is_ok()
                && positions.get(1).is_some_and(|&second| {
                    second > positions[0] + 1 && positions.contains(&(positions[0] + 1))
                })
            {
                zeroed(right)
            } else {
                right
            }
        }),
        (
            "flaky",
            "neg",
            |own, _, right| if std::mem::replace(&mut own.calls, 1) == 0 { zeroed(right) } else { right },
        ),
        ("segfaults", "neg", |_, call, right| {
            if is_doomed(call) {
                eprintln!("famous last words");
                // SAFETY: it only ends the process. The first is taken by Rust's stack guard.
                unsafe { (libc::raise(libc::SIGSEGV), libc::raise(libc::SIGSEGV)) };
            }
            right
        }),
        ("aborts", "neg", |_, call, right| if is_doomed(call) { std::process::abort() } else { right }),
        ("exits", "neg", |_, call, right| if is_doomed(call) { std::process::exit(0) } else { right }),
        ("overflows", "neg", |_, call, right| right.inspect(|_| _ = is_doomed(call).then(|| recurse(0)))),
        ("hangs", "neg", |_, call, right| {
            right.inspect(|_| _ = is_doomed(call).then(|| std::thread::sleep(Duration::from_secs(600))))
        }),
        ("hogs", "neg", |_, call, right| {
            // Bounded, in case the limit fails.
            let hoard: Vec<Vec<u8>> = (0..if is_doomed(call) { 2000 } else { 0 })
                .map(|_| vec![1; 1 << 20])
                .inspect(|_| std::thread::sleep(Duration::from_micros(200)))
                .collect();
            std::hint::black_box(hoard);
            right
        }),
        ("poisoned", "neg", |own, call, right| {
            own.poisoned = is_doomed(call);
            if own.poisoned { Err(Error::refused("device-side assert")) } else { right }
        }),
        ("hostile", "neg", |_, _, _| {
            Err(Error::refused("\u{1b}[2J<img src=x onerror=alert(1)>\n<img> \u{ffff} ]]> &"))
        }),
        ("wrong-everywhere", "*", |_, call, right| {
            if ["narrow", "reshape", "squeeze", "permute", "expand"].contains(&&*call.op) {
                right
            } else {
                zeroed(right)
            }
        }),
        (
            "two-kernels",
            "neg",
            |_, call, right| if call.kernel.as_deref() == Some("fast") { zeroed(right) } else { right },
        ),
        ("dies-always", "*", |_, _, _| std::process::abort()),
    ];
    let quirky = quirks.map(|(name, op, quirk)| {
        let adapter =
            Adapter::new(name, move || Ok(Quirky { op, quirk, poisoned: false, calls: 0 })).by_name_only();
        if name == "two-kernels" { adapter.kernels(op, &["slow", "fast"]) } else { adapter }
    });
    let script = Adapter::new("script", || {
        let mut shell = Command::new("sh");
        shell.args(["-c", &std::env::var("WORKER_SCRIPT").unwrap()]);
        Remote::start(shell)
    });
    let absent = Adapter::new("absent", || Remote::start(Command::new("no-such-worker")));
    quirky
        .into_iter()
        .chain([script.by_name_only(), absent, Adapter::new("present", || Ok(Reference))])
        .fold(Suite::new(), Suite::backend)
}
