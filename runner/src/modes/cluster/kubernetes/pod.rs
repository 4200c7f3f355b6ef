//! The pod template of the Job.

use loadline_view::protocol::KEY_VARIABLE;
use serde_json::{Value, json};

use super::Job;
use super::payload::{FILES_FOLDER, PLAN, PLAN_FOLDER, Payload};
use crate::modes::cluster::placement::{
    ADDRESS_VARIABLE, DEFAULT_PORT, PORT_VARIABLE, SECRET_VARIABLE, TASK_COUNT_VARIABLE,
};

/// The user id that the Dockerfile sets.
const USER: u32 = 65532;
/// The working folder. A run is saved under `results` in it.
const WORK: &str = "/work";
pub const RESULTS: &str = "/work/results";
/// Creating this file tells the results container that it may exit.
pub const FETCHED: &str = "/work/fetched";
pub const APP_PORT: u16 = 7878;
/// The time that rank 0 gets to write the report of a large run.
const GRACE_SECONDS: u64 = 120;

pub fn spec(job: &Job, payload: &Payload) -> Value {
    let mut volumes = vec![
        json!({"name": "plan", "configMap": {"name": payload.name(&job.name)}}),
        json!({"name": "work", "emptyDir": {}}),
    ];
    let mut mounts = vec![json!({"name": "plan", "mountPath": PLAN_FOLDER, "readOnly": true}), work_mount()];
    if let Some(name) = &job.results_claim {
        volumes.push(json!({"name": "results", "persistentVolumeClaim": {"claimName": name}}));
        mounts.push(json!({"name": "results", "mountPath": RESULTS, "subPath": "loadline"}));
    }
    if let Some(name) = &job.files_claim {
        // A pod that mounts one claim as two volumes never starts.
        let is_both = job.results_claim.as_ref() == Some(name);
        let files = json!({"name": "files", "persistentVolumeClaim": {"claimName": name, "readOnly": true}});
        volumes.extend((!is_both).then_some(files));
        mounts.push(json!({"name": if is_both { "results" } else { "files" }, "mountPath": FILES_FOLDER, "readOnly": true}));
    }
    let results_container = job.results_claim.is_none().then(|| results_container(job));
    json!({
        "restartPolicy": "Never",
        "subdomain": job.name,
        "automountServiceAccountToken": false,
        "enableServiceLinks": false,
        "terminationGracePeriodSeconds": GRACE_SECONDS,
        "securityContext": {
            "runAsNonRoot": true,
            "runAsUser": USER,
            "runAsGroup": USER,
            "fsGroup": USER,
            "fsGroupChangePolicy": "OnRootMismatch",
            "seccompProfile": {"type": "RuntimeDefault"},
        },
        "topologySpreadConstraints": [{
            "maxSkew": 1,
            "topologyKey": "kubernetes.io/hostname",
            "whenUnsatisfiable": "ScheduleAnyway",
            "labelSelector": {"matchLabels": job.labels()},
        }],
        "containers": ([task(job, payload, mounts)].into_iter().chain(results_container).collect::<Vec<_>>()),
        "volumes": volumes,
    })
}

fn work_mount() -> Value {
    json!({"name": "work", "mountPath": WORK})
}

fn security_context() -> Value {
    json!({"allowPrivilegeEscalation": false, "readOnlyRootFilesystem": true, "capabilities": {"drop": ["ALL"]}})
}

/// The container that sends the load.
fn task(job: &Job, payload: &Payload, mounts: Vec<Value>) -> Value {
    let plain = |name: &str, value: String| json!({"name": name, "value": value});
    let secret = |name: &str, is_optional: bool| json!({"name": name, "valueFrom": {"secretKeyRef": {"name": job.secret, "key": name, "optional": is_optional}}});
    let mut env = vec![
        plain(TASK_COUNT_VARIABLE, job.workers.to_string()),
        plain(ADDRESS_VARIABLE, format!("{0}-0.{0}", job.name)),
        plain(PORT_VARIABLE, DEFAULT_PORT.to_string()),
        // Only the working folder can be written.
        plain("TMPDIR", WORK.into()),
        plain("HF_HOME", format!("{WORK}/huggingface")),
        secret(SECRET_VARIABLE, false),
        secret(KEY_VARIABLE, true),
        secret("HF_TOKEN", true),
    ];
    env.extend(payload.headers.iter().map(|header| secret(&header.variable, false)));
    let mut args = vec![
        "run".into(),
        format!("--plan={PLAN_FOLDER}/{PLAN}"),
        "--distributed".into(),
        format!("--threads={}", job.cpus),
    ];
    args.extend(
        payload
            .headers
            .iter()
            .map(|header| format!("--header={}: $({})", header.name.replace('$', "$$"), header.variable)),
    );
    json!({
        "name": "loadline",
        "image": job.image,
        "command": ["loadline"],
        "args": args,
        "workingDir": WORK,
        "env": env,
        // There is no CPU limit, because a throttled process stalls for up to 100 ms, which would show as lag.
        "resources": {"requests": {"cpu": job.cpus.to_string(), "memory": "1Gi"}},
        "securityContext": security_context(),
        "volumeMounts": mounts,
    })
}

/// The container that keeps the results. In rank 0's pod it serves the app, and stays until the folder has been
/// fetched or is a day old.
fn results_container(job: &Job) -> Value {
    let script = format!(
        "[ \"$JOB_COMPLETION_INDEX\" = 0 ] || exit 0\n\
         trap exit TERM\n\
         loadline ui --no-open --port {APP_PORT} &\n\
         while [ ! -e {FETCHED} ] && find {WORK} -mmin -1440 | grep -q .; do sleep 2; done\n"
    );
    json!({
        "name": "results",
        "image": job.image,
        "command": ["sh", "-c", script],
        "workingDir": WORK,
        "resources": {"requests": {"cpu": "10m", "memory": "64Mi"}},
        "securityContext": security_context(),
        "volumeMounts": [work_mount()],
    })
}
