//! The manifests, and what a real control plane makes of them.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::process::Command;

use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use serde_json::Value;

use crate::support::mock::{Mock, stream, with_model_list};
use crate::support::{Outcome, Process, TestDir, finish, free_port, wait_for};

pub const PRINT: &str = "kubernetes plan.toml --workers 3 --image loadline:1";

/// Writes a plan with a dataset and two headers, and with `more` at its end.
pub fn write_plan(dir: &TestDir, url: &str, more: &str) {
    dir.write("data/prompts.txt", "one\ntwo\nthree é\n");
    let target =
        format!("[target]\nurl = '{url}'\nheaders = {{ x-token = 'sesame-in-the-plan', x-team = 'no' }}");
    let class = "[[class]]\ndata = 'data/prompts.txt'";
    dir.write("plan.toml", &format!("labels = {{ odd = \"a\\u2028b: #c\" }}\n{target}\n[load]\nrate = 50\nrequests = 31\n{class}\n{more}"));
}

#[test]
fn the_manifests_hold_no_secret_and_no_path_of_this_machine() {
    let dir = TestDir::new();
    write_plan(&dir, "gpu:8000", "");
    let text = finish(dir.command(PRINT).env("LOADLINE_API_KEY", "sesame-the-key")).exits(0).stdout;
    assert!(!text.contains("sesame") && !text.contains(dir.path("").to_str().unwrap()), "{text}");
    for part in
        ["/plan/prompts.txt", "x-token: $(LOADLINE_HEADER_X_TOKEN)", "completions: 3", "runAsNonRoot: true"]
    {
        assert!(text.contains(part), "no {part} in {text}");
    }
}

#[test]
fn temporary_files_and_downloads_go_into_the_folder_that_a_pod_can_write() {
    let dir = TestDir::new();
    write_plan(&dir, "gpu:8000", "");
    let text = dir.run(PRINT).exits(0).stdout;
    for variable in ["name: TMPDIR", "name: HF_HOME"] {
        let value = text.lines().skip_while(|line| !line.ends_with(variable)).nth(1).unwrap();
        assert!(value.trim_start().starts_with("value: /work"), "{variable} {value}");
    }
}

#[test]
fn another_plan_or_file_gets_another_config_map() {
    let dir = TestDir::new();
    let name = || {
        let text = dir.run(PRINT).exits(0).stdout;
        text.lines().find(|line| line.starts_with("  name: loadline-")).unwrap().to_owned()
    };
    write_plan(&dir, "gpu:8000", "");
    let first = name();
    write_plan(&dir, "gpu:8001", "");
    let second = name();
    assert_eq!(name(), second);
    dir.write("data/prompts.txt", "four\n");
    assert!(first != second && second != name());
}

/// etcd, the API server and the Job controller, on loopback.
struct ControlPlane<'a> {
    dir: &'a TestDir,
    _servers: Vec<Process>,
}

impl<'a> ControlPlane<'a> {
    fn start(dir: &'a TestDir) -> Self {
        let [etcd, peer, port] = [(); 3].map(|()| free_port());
        let key = rcgen::KeyPair::generate().unwrap();
        dir.write("accounts.key", &key.serialize_pem());
        dir.write("accounts.pub", &key.public_key_pem());
        dir.write("tokens.csv", "token,admin,1,system:masters\n");
        dir.write(
            "kubeconfig",
            &format!(
                "{{apiVersion: v1, kind: Config, current-context: c, users: [{{name: u, user: {{token: token}}}}],
                  clusters: [{{name: c, cluster: {{server: 'https://127.0.0.1:{port}', insecure-skip-tls-verify: true}}}}],
                  contexts: [{{name: c, context: {{cluster: c, user: u, namespace: load}}}}]}}"
            ),
        );
        let serve = |line: String| {
            let log = File::create(dir.path(&format!("{}.log", line.split(' ').next().unwrap()))).unwrap();
            Process(Self::command(dir, &line).stderr(log).spawn().unwrap())
        };
        let (etcd, peer) = (format!("http://127.0.0.1:{etcd}"), format!("http://127.0.0.1:{peer}"));
        let mut servers = vec![
            serve(format!(
                "etcd --data-dir etcd --unsafe-no-fsync --listen-client-urls {etcd} --advertise-client-urls {etcd} \
                 --listen-peer-urls {peer} --initial-advertise-peer-urls {peer} --initial-cluster default={peer}"
            )),
            serve(format!(
                "kube-apiserver --etcd-servers {etcd} --bind-address 127.0.0.1 --advertise-address 127.0.0.1 \
                 --secure-port {port} --endpoint-reconciler-type none --cert-dir certs --token-auth-file tokens.csv \
                 --service-account-issuer test --service-account-key-file accounts.pub \
                 --service-account-signing-key-file accounts.key --service-cluster-ip-range 10.0.0.0/24"
            )),
        ];
        wait_for(120, || finish(&mut Self::command(dir, "kubectl get --raw /readyz")).status == 0);
        servers.push(serve(
            "kube-controller-manager --kubeconfig kubeconfig --controllers job --leader-elect=false --secure-port 0".into(),
        ));
        Self { dir, _servers: servers }
    }

    fn command(dir: &TestDir, line: &str) -> Command {
        let mut words = line.split_whitespace();
        let mut command = Command::new(words.next().unwrap());
        command
            .args(words)
            .current_dir(dir.path(""))
            .env("HOME", dir.path(""))
            .env("KUBECONFIG", "kubeconfig");
        command
    }

    #[track_caller]
    fn kubectl(&self, arguments: &str) -> Outcome {
        finish(&mut Self::command(self.dir, &format!("kubectl {arguments}"))).exits(0)
    }

    fn get(&self, what: &str) -> Value {
        self.kubectl(&format!("get {what} -o json")).json()
    }

    /// What a kubelet would give a container.
    fn environment(&self, pod: &Value, container: &Value) -> BTreeMap<String, String> {
        let variable = |entry: &Value| {
            let (secret, field) =
                (&entry["valueFrom"]["secretKeyRef"], &entry["valueFrom"]["fieldRef"]["fieldPath"]);
            let value = match (secret["name"].as_str(), field.as_str()) {
                (Some(name), _) => {
                    let encoded = self.get(&format!("secret {name}"))["data"][text(&secret["key"])].take();
                    assert!(!encoded.is_null() || secret["optional"] == true, "{entry}");
                    String::from_utf8(BASE64.decode(encoded.as_str()?).unwrap()).unwrap()
                }
                (_, Some(path)) => {
                    let (kind, key) = path.strip_prefix("metadata.").unwrap().split_once("['").unwrap();
                    text(&pod["metadata"][kind][key.trim_end_matches("']")]).into()
                }
                _ => text(&entry["value"]).into(),
            };
            Some((text(&entry["name"]).to_owned(), value))
        };
        items(&container["env"]).filter_map(variable).collect()
    }

    /// Starts a container as a kubelet would: under its user and host name, with a root that it cannot write to.
    fn start_container(&self, pod: &Value, container: &Value) -> Process {
        let (spec, host) = (&pod["spec"], text(&pod["spec"]["hostname"]));
        let mut command = Self::command(
            self.dir,
            "bwrap --unshare-user --unshare-uts --unshare-pid --die-with-parent --clearenv",
        );
        command.args(["--hostname", host, "--uid", &spec["securityContext"]["runAsUser"].to_string()]);
        command.args("--ro-bind /usr /usr --ro-bind /bin /bin --ro-bind /lib /lib --ro-bind-try /lib64 /lib64 --dev /dev".split(' '));
        command.args([
            "--ro-bind",
            env!("CARGO_BIN_EXE_loadline"),
            "/image/loadline",
            "--ro-bind",
            "hosts",
            "/etc/hosts",
        ]);
        for mount in items(&container["volumeMounts"]) {
            let volume = items(&spec["volumes"]).find(|volume| volume["name"] == mount["name"]).unwrap();
            let folder = self.dir.path(&format!("{host}/{}", text(&mount["name"])));
            fs::create_dir_all(&folder).unwrap();
            if let Some(name) = volume["configMap"]["name"].as_str() {
                let map = self.get(&format!("configmap {name}"));
                for (kind, is_binary) in [("data", false), ("binaryData", true)] {
                    for (name, value) in map[kind].as_object().unwrap() {
                        let bytes =
                            if is_binary { BASE64.decode(text(value)).unwrap() } else { text(value).into() };
                        fs::write(folder.join(name), bytes).unwrap();
                    }
                }
            }
            command.arg(if mount["readOnly"] == true { "--ro-bind" } else { "--bind" });
            command.arg(folder).arg(text(&mount["mountPath"]));
        }
        command.args([
            "--remount-ro",
            "/",
            "--chdir",
            text(&container["workingDir"]),
            "--setenv",
            "PATH",
            "/image:/usr/bin:/bin",
        ]);
        let environment = self.environment(pod, container);
        command.args(environment.iter().flat_map(|(name, value)| ["--setenv", name, value]));
        let expanded = |word: &Value| {
            environment
                .iter()
                .fold(text(word).to_owned(), |word, (name, value)| word.replace(&format!("$({name})"), value))
        };
        command.args(items(&container["command"]).chain(items(&container["args"])).map(expanded));
        let log = File::create(self.dir.path(&format!("{host}/{}.log", text(&container["name"])))).unwrap();
        Process(command.stdout(log).spawn().unwrap())
    }
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_else(|| panic!("{value} is not a text"))
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

#[test]
#[ignore = "needs etcd, kube-apiserver, kube-controller-manager, kubectl and bwrap"]
fn a_control_plane_takes_the_manifests_and_its_pods_complete_a_run() {
    let (dir, mock) = (TestDir::new(), Mock::start(with_model_list(|_| stream(&[5, 5]))));
    write_plan(&dir, &mock.url(), "");
    let plane = ControlPlane::start(&dir);
    let keys = "CLUSTER_SECRET=sesame-opens-the-cluster API_KEY=the-key HEADER_X_TOKEN=from-the-secret";
    for line in [
        "create namespace load".to_owned(),
        "label namespace load pod-security.kubernetes.io/enforce=restricted pod-security.kubernetes.io/warn=restricted".into(),
        "create serviceaccount default".into(),
        keys.split(' ').fold("create secret generic loadline".into(), |line, key| format!("{line} --from-literal=LOADLINE_{key}")),
    ] {
        plane.kubectl(&line);
    }
    for (flags, how) in [
        ("--name no --namespace load --results-claim 1e3 --files-claim 1e3", "--dry-run=server"),
        ("--results-claim a --files-claim b", "--dry-run=server"),
        ("", ""),
    ] {
        dir.write("job.yaml", &dir.run(&format!("{PRINT} {flags}")).exits(0).stdout);
        plane.kubectl(&format!("create --validate=strict --warnings-as-errors -f job.yaml {how}"));
    }

    wait_for(120, || items(&plane.get("pods")["items"]).count() == 3);
    let (pods, service) = (plane.get("pods"), plane.get("service loadline"));
    let selector = service["spec"]["selector"].as_object().unwrap();
    let name_in_dns = |pod: &Value| {
        assert!(selector.iter().all(|(key, value)| pod["metadata"]["labels"][key] == *value));
        assert!(
            service["spec"]["clusterIP"] == "None" && pod["spec"]["subdomain"] == service["metadata"]["name"]
        );
        format!("127.0.0.1 {}.{}\n", text(&pod["spec"]["hostname"]), text(&pod["spec"]["subdomain"]))
    };
    dir.write("hosts", &items(&pods["items"]).map(name_in_dns).collect::<String>());
    // The printed command waits for rank 0's pod to run.
    let manifests = dir.read("job.yaml");
    let wait = manifests.lines().find_map(|line| line.strip_prefix("#   until ")).unwrap();
    let mut shell = ControlPlane::command(&dir, "sh -c");
    let mut waiting = Process(shell.arg(format!("until {wait}; echo $pod >pod")).spawn().unwrap());
    let first = text(&pods["items"][0]["metadata"]["name"]);
    plane
        .kubectl(&format!(r#"patch pod {first} --subresource status -p {{"status":{{"phase":"Running"}}}}"#));
    assert_eq!((waiting.status_within(60), dir.read("pod").trim()), (Some(0), first));

    let containers = items(&pods["items"])
        .flat_map(|pod| items(&pod["spec"]["containers"]).map(move |container| (pod, container)));
    let mut running: Vec<Process> =
        containers.map(|(pod, container)| plane.start_container(pod, container)).collect();
    let mut keeper = running.remove(1);
    running.iter_mut().for_each(|container| assert_eq!(container.status_within(120), Some(0)));

    assert!(keeper.0.try_wait().unwrap().is_none() && dir.read("loadline-0/results.log").contains("#token="));
    let folder = fs::read_dir(dir.path("loadline-0/work/results")).unwrap().next().unwrap().unwrap();
    fs::rename(folder.path(), dir.path("run")).unwrap();
    dir.write("loadline-0/work/fetched", "");
    assert_eq!(keeper.status_within(30), Some(0));
    let report = dir.report();
    assert!(
        report["steps"][0]["requests"]["ok"] == 31 && report["tasks"][2]["host"] == "loadline-2",
        "{report}"
    );
    assert_eq!(report["meta"]["labels"]["odd"], "a\u{2028}b: #c");
    let heads = ["bearer the-key", "x-token: from-the-secret", "x-team: no"];
    assert!(mock.posts().iter().all(|post| heads.iter().all(|head| post.head.to_lowercase().contains(head))));
}
