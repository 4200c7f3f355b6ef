//! Makes the Kubernetes manifests that run a plan as an Indexed Job.

mod payload;
mod pod;

use loadline_shared::base::text::Invalid;
use loadline_shared::base::units::Span;
use loadline_shared::plan::PlanFile;
use serde_json::{Value, json};

use self::payload::Payload;
use super::placement::{DEFAULT_PORT, SECRET_VARIABLE};
use crate::error::Result;

/// The default join time-out is long, because pods may wait for nodes to start and for the image.
const JOIN_TIMEOUT: Span = Span(std::time::Duration::from_secs(600));
/// The limit on a Job's name. A pod's host name is that name and an index, and has at most 63 characters.
const MAX_JOB_NAME_CHARS: usize = 50;
const MAX_OBJECT_NAME_CHARS: usize = 253;
/// A finished Job and its logs are kept for a week.
const TTL_SECONDS: u64 = 7 * 24 * 3600;

/// The settings of `loadline kubernetes`.
pub struct Job {
    pub name: String,
    pub namespace: Option<String>,
    pub workers: u64,
    pub image: String,
    /// The cores that each worker asks for.
    pub cpus: u64,
    pub secret: String,
    pub results_claim: Option<String>,
    pub files_claim: Option<String>,
}

impl Job {
    /// The YAML documents, after a comment that says how to use them. The paths in `plan` refer to this machine.
    pub fn manifests(&self, mut plan: PlanFile) -> Result<String> {
        self.check()?;
        plan.distributed = true;
        plan.join_timeout.get_or_insert(JOIN_TIMEOUT);
        let plan = plan.resolve()?;
        plan.check_tasks(self.workers)?;
        let payload = Payload::pack(plan, self.files_claim.is_some())?;
        let comment = |line: &str| format!("# {line}").trim_end().to_owned() + "\n";
        let mut text: String = self.instructions(&payload).lines().map(comment).collect();
        for document in [self.config_map(&payload), self.service(), self.job(&payload)] {
            text += "---\n";
            text += &serde_saphyr::to_string(&document).expect("a manifest is plain data");
        }
        Ok(text)
    }

    /// Refuses names that Kubernetes would refuse.
    fn check(&self) -> Result<(), Invalid> {
        let is_label = |name: &str| {
            name.starts_with(|c: char| c.is_ascii_alphanumeric())
                && !name.ends_with('-')
                && name.chars().all(|c| matches!(c, 'a'..='z' | '0'..='9' | '-'))
        };
        if !is_label(&self.name)
            || !self.name.starts_with(char::is_alphabetic)
            || self.name.len() > MAX_JOB_NAME_CHARS
        {
            let remedy = format!(
                "Use up to {MAX_JOB_NAME_CHARS} lower-case letters, digits and hyphens, and begin with a letter"
            );
            return Err(Invalid::value(&self.name, "a name for a Job", remedy));
        }
        let others = [
            Some(&self.secret),
            self.namespace.as_ref(),
            self.results_claim.as_ref(),
            self.files_claim.as_ref(),
        ];
        if let Some(name) = others
            .into_iter()
            .flatten()
            .find(|name| name.len() > MAX_OBJECT_NAME_CHARS || !name.split('.').all(is_label))
        {
            return Err(Invalid::value(
                name,
                "a name in Kubernetes",
                "Use lower-case letters, digits and hyphens",
            ));
        }
        if self.image.is_empty() || !self.image.chars().all(|c| c.is_ascii_graphic()) {
            return Err(Invalid::value(
                &self.image,
                "an image",
                "Name one that was built from the Dockerfile, such as loadline:1",
            ));
        }
        Ok(())
    }

    fn labels(&self) -> Value {
        json!({"app.kubernetes.io/name": "loadline", "app.kubernetes.io/instance": self.name})
    }

    fn object(&self, api: &str, kind: &str, body: Value) -> Value {
        let mut object = json!({"apiVersion": api, "kind": kind, "metadata": {"name": self.name}});
        if let Some(namespace) = &self.namespace {
            object["metadata"]["namespace"] = json!(namespace);
        }
        object["metadata"]["labels"] = self.labels();
        body.as_object().into_iter().flatten().for_each(|(key, value)| object[key] = value.clone());
        object
    }

    fn config_map(&self, payload: &Payload) -> Value {
        let mut body = json!({"immutable": true, "data": {payload::PLAN: payload.plan}});
        if !payload.files.is_empty() {
            body["binaryData"] = json!(payload.files);
        }
        let mut map = self.object("v1", "ConfigMap", body);
        map["metadata"]["name"] = json!(payload.name(&self.name));
        map
    }

    /// The headless Service, which gives the pods their DNS names even before they are ready.
    fn service(&self) -> Value {
        let spec = json!({
            "clusterIP": "None",
            "publishNotReadyAddresses": true,
            "selector": self.labels(),
            "ports": [{"name": "tasks", "port": DEFAULT_PORT}],
        });
        self.object("v1", "Service", json!({"spec": spec}))
    }

    fn job(&self, payload: &Payload) -> Value {
        let spec = json!({
            "completionMode": "Indexed",
            "completions": self.workers,
            "parallelism": self.workers,
            // A task cannot rejoin, so it is not restarted. The limit is for each index, because with one limit for
            // the whole Job a failed task would kill rank 0 and its results.
            "backoffLimitPerIndex": 0,
            "ttlSecondsAfterFinished": TTL_SECONDS,
            "template": {"metadata": {"labels": self.labels()}, "spec": pod::spec(self, payload)},
        });
        self.object("batch/v1", "Job", json!({"spec": spec}))
    }

    fn instructions(&self, payload: &Payload) -> String {
        let Self { name, secret, .. } = self;
        let kubectl =
            self.namespace.as_ref().map_or("kubectl".into(), |namespace| format!("kubectl -n {namespace}"));
        let headers: String =
            payload.headers.iter().map(|header| format!(" --from-literal={}=…", header.variable)).collect();
        let results = match &self.results_claim {
            Some(claim) => format!("The run folder is saved under loadline/ on the claim {claim}."),
            None => format!(
                "Watch it in the app, at the link that `{kubectl} logs $pod -c results` shows:\n  \
                 {kubectl} port-forward $pod {port}\n\
                 Once it has ended, fetch its folder. The pod waits a day for that:\n  \
                 {kubectl} cp -c results $pod:{results} results && {kubectl} exec $pod -c results -- touch {fetched}",
                port = pod::APP_PORT,
                results = pod::RESULTS,
                fetched = pod::FETCHED,
            ),
        };
        format!(
            "Make the Secret once. Add LOADLINE_API_KEY to it if the server wants a key.\n  \
             {kubectl} create secret generic {secret} --from-literal={SECRET_VARIABLE}=$(openssl rand -hex 16){headers}\n\
             Start the run, and follow it:\n  \
             {kubectl} create -f THIS_FILE\n  \
             until pod=$({kubectl} get pod -l job-name={name},batch.kubernetes.io/job-completion-index=0 \
             --field-selector 'status.phase!=Pending' -o jsonpath='{{.items[0].metadata.name}}' 2>/dev/null); do sleep 2; done\n  \
             {kubectl} logs -f $pod -c loadline\n\
             {results}\n\
             Then make room for the next run:\n  \
             {kubectl} delete -f THIS_FILE"
        )
    }
}
