//! The HTML report in headless Chromium: `cargo test --test browser`.

mod common;

use std::{fs, process::Command};

/// Sets each filter in turn, and writes what is then visible into the title.
const PROBE: &str = r#"<script>
const visible = selector => [...document.querySelectorAll(selector)].filter(item => item.checkVisibility());
const seen = () => visible('#matrix + table tbody th').map(item => item.textContent).join('+') + ':' + (visible('details').length > 0);
const after = (id, value) => {
  const input = document.getElementById(id);
  input.value = value;
  input.dispatchEvent(new Event('input'));
  return seen();
};
document.title = [seen(), after('text', 'cont'), after('text', ''), after('state', 'known'), after('backend', 'reference'),
  document.images.length, document.querySelector('summary').textContent.includes('<img src=x>')].join(' ');
</script>"#;

#[test]
fn the_filters_work_and_reasons_stay_text() {
    let folder = tempfile::tempdir().unwrap();
    let [saved, page] = ["run.jsonl", "page.html"].map(|name| folder.path().join(name));
    let run = format!(
        "run --op contiguous,relu --dtype f32 --skip-tag empty --backend candle-cpu,reference --output {}",
        saved.display()
    );
    assert_eq!(common::opconform(&run).0, 0);
    fs::write(&saved, fs::read_to_string(&saved).unwrap().replace("relu is f32::max", "<img src=x>"))
        .unwrap();
    fs::write(&page, common::opconform(&format!("report {} --format html", saved.display())).1 + PROBE)
        .unwrap();

    let output = Command::new("chromium")
        .args([
            "--headless",
            "--no-sandbox",
            "--disable-gpu",
            "--disable-background-networking",
            "--dump-dom",
        ])
        .arg(format!("--user-data-dir={}", folder.path().join("profile").display()))
        .arg(&page)
        .output()
        .expect("this test needs `chromium` on the PATH");
    let dom = String::from_utf8(output.stdout).unwrap();
    let title =
        dom.split_once("<title>").and_then(|(_, rest)| rest.split_once("</title>")).unwrap_or_default().0;
    assert_eq!(title, "contiguous+relu:true contiguous:false contiguous+relu:true relu:true :false 0 true");
}
