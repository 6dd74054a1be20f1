"""Every kind of model, in the order that Swagger UI offers their examples."""

from app.kinds import elastic_net, gbev, mpersonalized, pretrained_lasso
from app.kinds.base import Kind

KINDS: dict[str, Kind] = {
    kind.name: kind
    for kind in (
        pretrained_lasso.KIND,
        elastic_net.KIND,
        mpersonalized.KIND,
        gbev.KIND,
    )
}
