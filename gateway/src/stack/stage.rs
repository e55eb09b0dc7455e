//! Lets a tower layer be written as one async function.

use std::{
    sync::Arc,
    task::{Context, Poll},
};

use futures_util::future::BoxFuture;
use tower::{Layer, Service, ServiceExt, layer::layer_fn};

pub(crate) trait Stage<In, N>: Send + Sync + 'static {
    type Response;
    type Error;

    fn run(
        &self,
        input: In,
        next: &N,
    ) -> impl Future<Output = Result<Self::Response, Self::Error>> + Send;
}

/// The service below a stage.
pub(crate) trait Next<In, Out>: Send + Sync + 'static {
    fn send(&self, input: In) -> impl Future<Output = Out> + Send;
}

impl<In: Send, S> Next<In, Result<S::Response, S::Error>> for S
where
    S: Service<In, Future: Send> + Clone + Send + Sync + 'static,
{
    fn send(&self, input: In) -> impl Future<Output = Result<S::Response, S::Error>> + Send {
        self.clone().oneshot(input)
    }
}

pub(crate) fn layer<T, N>(stage: T) -> impl Layer<N, Service = Staged<T, N>> {
    let stage = Arc::new(stage);
    layer_fn(move |next| Staged(Arc::new((stage.clone(), next))))
}

pub(crate) struct Staged<T, N>(Arc<(Arc<T>, N)>);

impl<T, N> Clone for Staged<T, N> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<In: Send + 'static, T: Stage<In, N>, N: Send + Sync + 'static> Service<In> for Staged<T, N> {
    type Response = T::Response;
    type Error = T::Error;
    type Future = BoxFuture<'static, Result<T::Response, T::Error>>;

    /// Always ready: whether a review may wait depends on who sent it and when it is due.
    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), T::Error>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, input: In) -> Self::Future {
        let parts = self.0.clone();
        Box::pin(async move { parts.0.run(input, &parts.1).await })
    }
}
