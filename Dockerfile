FROM python:3.11-slim AS build

RUN python -m venv /opt/riata
ENV PATH=/opt/riata/bin:$PATH
WORKDIR /source
COPY requirements.txt .
RUN pip install --no-cache-dir --requirement requirements.txt
COPY . .
RUN pip install --no-cache-dir --no-deps .


FROM python:3.11-slim

RUN useradd --create-home --uid 10001 riata
COPY --from=build /opt/riata /opt/riata
ENV PATH=/opt/riata/bin:$PATH \
    RIATA_HOST=0.0.0.0 \
    RIATA_DATA_DIR=/home/riata/data \
    RIATA_KERNEL_CACHE=/home/riata/kernels
USER riata
WORKDIR /home/riata

# numba files machine code under the CPU it was made for, so another CPU compiles its own.
RUN mkdir data && python -c "from app.kinds.registry import KINDS; [kind.warm_up() for kind in KINDS.values()]"

EXPOSE 8000
CMD ["riata", "serve"]
