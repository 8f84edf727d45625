//! A backend in another process and any language. docs/protocol.md specifies what passes between them.

use std::{
    cell::RefCell,
    io::{BufRead, BufReader, BufWriter, Read, Write},
    os::fd::AsRawFd,
    process::{Child, ChildStdin, ChildStdout, Command, Stdio},
    rc::Rc,
};

use opconform_samples::{Call, Meta, Shape, Tensor, json as spelling};
use serde::Deserialize;
use serde_json::{Value as Json, json};

use super::{
    Backend, Conventions, Description, Error, Library, Reason, Request,
    script::{Allowed, Line, Script, Statement},
};

const PROTOCOL: u64 = 1;
/// The longest header line that a worker may send.
const MAX_HEADER: u64 = 16 << 20;
/// How many lines of other output may come before the greeting.
const MAX_NOISE: usize = 200;
/// How often a silent worker is checked for having exited.
const EXIT_POLL_MILLISECONDS: i32 = 25;

/// A worker process that speaks the protocol on its standard input and output.
pub struct Remote {
    input: BufWriter<ChildStdin>,
    output: BufReader<ChildOutput>,
    request_count: u64,
    greeting: Greeting,
    /// Tensors that are no longer held, to be freed with the next request.
    dropped: Rc<RefCell<Vec<u64>>>,
    /// Counts the calls that may have changed a tensor's shape.
    epoch: u64,
    poisoned: bool,
}

/// A process's standard output, which ends when the process does, even if a child of it holds the pipe.
struct ChildOutput {
    child: Child,
    stdout: ChildStdout,
}

impl Read for ChildOutput {
    fn read(&mut self, buffer: &mut [u8]) -> std::io::Result<usize> {
        let mut has_exited = false;
        loop {
            let mut descriptor =
                libc::pollfd { fd: self.stdout.as_raw_fd(), events: libc::POLLIN, revents: 0 };
            // SAFETY: `descriptor` is one initialised entry.
            if unsafe { libc::poll(&mut descriptor, 1, EXIT_POLL_MILLISECONDS) } > 0 {
                return self.stdout.read(buffer);
            }
            if has_exited {
                return Ok(0);
            }
            has_exited = self.child.try_wait()?.is_some();
        }
    }
}

/// A tensor that a worker holds.
pub struct Held {
    id: u64,
    description: Description,
    epoch: u64,
    dropped: Rc<RefCell<Vec<u64>>>,
}

impl Drop for Held {
    fn drop(&mut self) {
        self.dropped.borrow_mut().push(self.id);
    }
}

#[derive(Default, Deserialize)]
struct Greeting {
    library: Library,
    #[serde(default)]
    conventions: Conventions,
    /// Whether each reply repeats the `request` number of the request that it answers.
    #[serde(default)]
    request_ids: bool,
}

#[derive(Deserialize)]
struct Described {
    id: u64,
    #[serde(flatten)]
    meta: Meta,
    strides: Option<Shape>,
    #[serde(default)]
    offset: usize,
    storage: Option<u64>,
}

fn excerpt(text: &str) -> String {
    text.trim().chars().take(200).collect()
}

impl Remote {
    /// Starts a worker and waits for its greeting. The error names the cause.
    pub fn start(mut command: Command) -> Result<Remote, String> {
        let program = command.get_program().to_string_lossy().into_owned();
        let mut child = command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .map_err(|error| format!("cannot run `{program}`: {error}"))?;
        let input = BufWriter::new(child.stdin.take().expect("it is piped"));
        let stdout = child.stdout.take().expect("it is piped");
        let mut remote = Remote {
            input,
            output: BufReader::new(ChildOutput { child, stdout }),
            request_count: 0,
            greeting: Greeting::default(),
            dropped: Rc::default(),
            epoch: 0,
            poisoned: false,
        };
        remote.greeting = remote.greet().map_err(|why| format!("`{program}` {why}"))?;
        Ok(remote)
    }

    fn greet(&mut self) -> Result<Greeting, String> {
        // A worker that has already gone may still have said why.
        let _ = self.send(&json!({"do": "hello", "protocol": PROTOCOL}), &[]);
        let mut first_noise = None;
        for _ in 0..MAX_NOISE {
            let line = match (self.line(), &first_noise) {
                (Ok(line), _) if line.trim().is_empty() => continue,
                (Ok(line), _) => line,
                (Err(_), Some(_)) => break,
                (Err(why), None) => return Err(format!("did not greet: {why}")),
            };
            let Some(reply) =
                serde_json::from_str::<Json>(&line).ok().filter(|reply| reply["protocol"].is_u64())
            else {
                eprint!("{line}");
                first_noise.get_or_insert(line);
                continue;
            };
            return match (&reply["protocol"], reply["error"]["message"].as_str()) {
                (version, _) if version != PROTOCOL => {
                    Err(format!("speaks protocol {version}, not {PROTOCOL}"))
                }
                (_, Some(message)) => Err(format!("cannot serve: {message}")),
                _ => Greeting::deserialize(&reply)
                    .map_err(|error| format!("sent a greeting that breaks the worker protocol: {error}")),
            };
        }
        Err(format!(
            "does not speak the worker protocol: it printed {:?} and no greeting",
            excerpt(&first_noise.unwrap_or_default())
        ))
    }

    fn send(&mut self, header: &Json, bytes: &[u8]) -> std::io::Result<()> {
        serde_json::to_writer(&mut self.input, header)?;
        self.input.write_all(b"\n")?;
        self.input.write_all(bytes)?;
        self.input.flush()
    }

    fn line(&mut self) -> Result<String, String> {
        let mut line = Vec::new();
        match (&mut self.output).take(MAX_HEADER).read_until(b'\n', &mut line) {
            Ok(length) if length as u64 == MAX_HEADER => {
                Err(format!("it sent a line past the limit of {MAX_HEADER} bytes"))
            }
            Ok(1..) => Ok(String::from_utf8_lossy(&line).into_owned()),
            _ => Err(self
                .output
                .get_mut()
                .child
                .wait()
                .map_or_else(|error| error.to_string(), |status| format!("the process ended ({status})"))),
        }
    }

    fn broken(&mut self, why: String) -> Error {
        self.poisoned = true;
        Error::Died(why)
    }

    fn nonsense(&mut self, what: impl std::fmt::Display) -> Error {
        self.broken(format!("the worker's reply breaks the protocol: {what}"))
    }

    fn ask(&mut self, mut header: Json, bytes: &[u8]) -> Result<Json, Error> {
        if self.poisoned {
            return Err(Error::Died("the worker is no longer usable".into()));
        }
        if !self.output.buffer().trim_ascii().is_empty() {
            let surplus = excerpt(&String::from_utf8_lossy(self.output.buffer()));
            return Err(self.nonsense(format!("{surplus:?} answers no request")));
        }
        header["drop"] = json!(self.dropped.take());
        self.request_count += 1;
        if self.greeting.request_ids {
            header["request"] = json!(self.request_count);
        }
        // A failed write shows up as the end of the output, with the exit status.
        let _ = self.send(&header, bytes);
        let line = self.line().map_err(|why| self.broken(why))?;
        let parsed = serde_json::from_str::<Json>(&line).ok().filter(Json::is_object);
        let reply = parsed.ok_or_else(|| {
            self.nonsense(format!(
                "{:?} is not a JSON object; a worker must send what its library prints to standard error",
                excerpt(&line)
            ))
        })?;
        if self.greeting.request_ids && reply["request"] != self.request_count {
            let expected = self.request_count;
            return Err(self.nonsense(format!("its `request` is {}, expected {expected}", reply["request"])));
        }
        let Some(error) = reply.get("error") else { return Ok(reply) };
        self.poisoned = error["poisoned"] == true;
        let message = error["message"].as_str().unwrap_or_default().to_owned();
        Err(match error["kind"].as_str() {
            Some("not_implemented") => Error::NotImplemented,
            Some("refused") => Error::Refused(message),
            Some("panic") => Error::Panicked(message),
            Some("inexpressible") => {
                Reason::new(message).map_or_else(|why| self.nonsense(why), Error::Inexpressible)
            }
            _ => self.nonsense(format!("unknown kind of error {}", error["kind"])),
        })
    }

    fn described(&mut self, header: Json, bytes: &[u8]) -> Result<Vec<Option<(u64, Description)>>, Error> {
        let reply = self.ask(header, bytes)?;
        let tensors = Vec::<Option<Described>>::deserialize(&reply["tensors"])
            .map_err(|error| self.nonsense(format!("`tensors`: {error}")))?;
        let bad = |tensor: &Described| {
            tensor.meta.rank() > spelling::MAX_RANK
                || tensor.strides.as_ref().is_some_and(|strides| strides.len() != tensor.meta.rank())
        };
        if tensors.iter().flatten().any(bad) {
            return Err(self.nonsense(format!(
                "a tensor has over {} dims, or not one stride for each",
                spelling::MAX_RANK
            )));
        }
        let split = |Described { id, meta, strides, offset, storage }| {
            (id, Description { meta, strides: strides.map(|strides| (strides, offset)), storage })
        };
        Ok(tensors.into_iter().map(|tensor| tensor.map(split)).collect())
    }

    fn tensors(&mut self, header: Json, bytes: &[u8]) -> Result<Vec<Option<Rc<Held>>>, Error> {
        let tensors = self.described(header, bytes)?;
        let hold = |(id, description)| {
            Rc::new(Held { id, description, epoch: self.epoch, dropped: self.dropped.clone() })
        };
        Ok(tensors.into_iter().map(|tensor| tensor.map(hold)).collect())
    }

    fn only<T>(&mut self, mut tensors: Vec<Option<T>>) -> Result<T, Error> {
        tensors.pop().flatten().ok_or_else(|| self.nonsense("it holds no tensor"))
    }

    fn put(&mut self, host: &Tensor, on_host: bool) -> Result<Rc<Held>, Error> {
        let header = json!({"do": "upload", "dtype": host.dtype(), "shape": host.shape(), "on_host": on_host, "bytes": host.bytes().len()});
        let tensors = self.tensors(header, host.bytes())?;
        let held = self.only(tensors)?;
        // Without request ids, this is how a reply to an earlier request shows.
        if held.description.meta.numel() != host.numel() {
            return Err(self.nonsense(format!("`upload` of {} gave {}", host.meta(), held.description.meta)));
        }
        Ok(held)
    }
}

impl Drop for Remote {
    fn drop(&mut self) {
        let child = &mut self.output.get_mut().child;
        let _ = child.kill();
        let _ = child.wait();
    }
}

fn spell_call<T>(call: &Call<T>, tensor: impl Fn(&T) -> Json) -> Json {
    let spell = |value: &opconform_samples::Value<T>| match value {
        // Wrapped, so that a worker can tell these from words.
        opconform_samples::Value::DType(dtype) => json!({"dtype": dtype}),
        _ if value.number().is_some_and(|number| !number.to::<f64>().is_finite()) => {
            json!({"float": spelling::write_with(value, &tensor)})
        }
        _ => spelling::write_with(value, &|held| json!({"tensor": tensor(held)})),
    };
    json!({"do": "call", "op": call.op, "variant": call.variant, "args": call.args.iter().map(|(name, value)| (name.to_string(), spell(value))).collect::<serde_json::Map<_, _>>()})
}

fn spell_line(line: &Line) -> Json {
    let number = |x: f64| spelling::write_number(opconform_samples::Number::Float(x));
    let call = |statement: &Statement| spell_call(&statement.call, |name| json!(name));
    match line {
        Line::Upload { name, tensor, on_host, tracked } => {
            let data: Json = tensor.iter().map(spelling::write_number).collect();
            json!({"do": "upload", "name": name, "dtype": tensor.dtype(), "shape": tensor.shape(), "data": data, "on_host": on_host, "tracked": tracked})
        }
        Line::Call { results, call: inner } => json!({"do": "call", "results": results, "call": call(inner)}),
        Line::Refuses(inner) => json!({"do": "refuses", "call": call(inner)}),
        Line::Backward { results, seeds, leaves } => {
            json!({"do": "backward", "results": results, "seeds": seeds, "leaves": leaves})
        }
        Line::HasMeta { name, meta } => {
            json!({"do": "has_meta", "name": name, "dtype": meta.dtype, "shape": meta.shape})
        }
        Line::Holds { terms, allowed: Allowed::Exactly(value) } => {
            json!({"do": "equals", "terms": terms, "value": spelling::write_number(*value)})
        }
        Line::Holds { terms, allowed: Allowed::Between { lo, hi, nan } } => {
            json!({"do": "between", "terms": terms, "lo": number(*lo), "hi": number(*hi), "nan": nan})
        }
    }
}

impl Backend for Remote {
    type Tensor = Rc<Held>;

    fn upload(&mut self, host: &Tensor) -> Result<Rc<Held>, Error> {
        self.put(host, false)
    }

    fn upload_to_host(&mut self, host: &Tensor) -> Result<Rc<Held>, Error> {
        self.put(host, true)
    }

    fn describe(&mut self, held: &Rc<Held>) -> Result<Description, Error> {
        if held.epoch == self.epoch {
            return Ok(held.description.clone());
        }
        let described = self.described(json!({"do": "describe", "tensor": held.id}), &[])?;
        Ok(self.only(described)?.1)
    }

    fn download(&mut self, held: &Rc<Held>) -> Result<Tensor, Error> {
        let meta = self.describe(held)?.meta;
        let length = meta.numel().saturating_mul(meta.dtype.size());
        let reply = match self.ask(json!({"do": "download", "tensor": held.id}), &[]) {
            Err(Error::NotImplemented) => return Err(self.nonsense("`download` gave `not_implemented`")),
            reply => reply?,
        };
        if reply["bytes"] != length {
            return Err(self.nonsense(format!("`bytes` is {}, where {meta} takes {length}", reply["bytes"])));
        }
        let mut bytes = Vec::new();
        let _ = (&mut self.output).take(length as u64).read_to_end(&mut bytes);
        Tensor::from_bytes(meta.dtype, &meta.shape, &bytes)
            .ok_or_else(|| self.nonsense("it ends inside a tensor's bytes"))
    }

    fn call(&mut self, request: &Request<Rc<Held>>) -> Result<Vec<Rc<Held>>, Error> {
        self.epoch += u64::from(request.variant() != opconform_samples::Variant::Plain);
        let mut message = spell_call(request.call(), |held| json!(held.id));
        message["needed"] = request.needed().collect();
        Ok(self.tensors(message, &[])?.into_iter().flatten().collect())
    }

    fn conventions(&self) -> Conventions {
        self.greeting.conventions.clone()
    }

    fn library(&self) -> Library {
        self.greeting.library.clone()
    }

    fn track(&mut self, held: Rc<Held>) -> Result<Rc<Held>, Error> {
        let tensors = self.tensors(json!({"do": "track", "tensor": held.id}), &[])?;
        self.only(tensors)
    }

    fn backward(
        &mut self,
        seeds: &[(Rc<Held>, Rc<Held>)],
        leaves: &[Rc<Held>],
    ) -> Result<Vec<Option<Rc<Held>>>, Error> {
        let seeds: Vec<_> = seeds.iter().map(|(tensor, gradient)| [tensor.id, gradient.id]).collect();
        self.tensors(json!({"do": "backward", "seeds": seeds, "leaves": leaves.iter().map(|leaf| leaf.id).collect::<Vec<_>>()}), &[])
    }

    fn is_poisoned(&mut self) -> bool {
        self.poisoned
    }

    fn reproduce(&mut self, script: &Script) -> Option<String> {
        let reply = self.ask(json!({"do": "reproduce", "title": script.title, "lines": script.lines.iter().map(spell_line).collect::<Json>()}), &[]).ok()?;
        Some(reply["program"].as_str()?.into())
    }
}
